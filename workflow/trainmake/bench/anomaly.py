"""`examples/anomaly.yaml`, beside anomalib's PatchCore on the same network and the same splits."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from trainmake import console
from trainmake.artifact import files
from trainmake.bench.running import example
from trainmake.bench.timing import Line, Options
from trainmake.compute.hardware import CPU
from trainmake.overview.shipping import timing
from trainmake.recipes.anomaly.recipe import AnomalyRecipe
from trainmake.stages.export import Export
from trainmake.stages.model.stage import Model
from trainmake.tasks.inspection.scores import auroc
from trainmake.workspace import Workspace


def _lines(name: str, found: dict[str, Any]) -> Iterator[Line]:
    yield Line(f"{name}: test AUROC", [found["auroc"]], "")
    yield Line(f"{name}: time to build", [found["seconds"]], "s")
    yield Line(f"{name}: peak memory", [found["memory_mb"]], "MB")
    yield Line(f"{name}: size", [found["bytes"] / 1e6], "MB")
    yield Line(f"{name}: a photo takes", [found["latency_ms"]], "ms")


def _ours(space: Workspace) -> dict[str, Any]:
    """Time every job from the index to the checked int8 file, each in a process of its own."""
    export = space.graph.job(Export, "anomaly", "int8.onnx")
    export.inputs["pretrained"].run(space.worker)  # the download is no part of it
    stages, start = list(export.lineage()), time.perf_counter()
    for stage in stages:
        space.run_apart(stage)
    metas = [space.worker.result(stage).meta for stage in stages]
    return {
        "auroc": metas[-1].summary["scores"]["test_auroc"],
        "seconds": time.perf_counter() - start,
        "memory_mb": max(meta.run["peak_memory_mb"] for meta in metas),
        "bytes": export.path.stat().st_size,
        "latency_ms": timing(metas[-1].summary)[1],
    }


def _patchcore(space: Workspace, python: Path) -> dict[str, Any]:
    model = space.graph.job(Model, "anomaly")
    recipe = cast(AnomalyRecipe, model.spec.open(space.worker, model, CPU))
    tables = {split: recipe.judged(split) for split in ("train", "test")}
    paths = {
        split: [str(recipe.photos.root() / recipe.photos.name(each)) for each in table.records]
        for split, table in tables.items()
    }
    files.write_json(
        Path("asked.json"), {"network": recipe.settings.network.removeprefix("timm/"), **paths}
    )
    # With -I, the modules beside the script do not hide the libraries of their names.
    command = [str(python), "-I", str(Path(__file__).with_name("patchcore.py")), "asked.json"]
    found = json.loads(
        subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]
    )
    is_defective = recipe.task.is_defective(recipe.true_targets(tables["test"]))
    return {**found, "auroc": auroc(is_defective, np.array(found["scores"]))}


def measure(options: Options) -> Iterator[Line]:
    dataset = {"path": str(options.images)} if options.images else {"demo_photos": "parts"}
    space = Workspace(
        datasets={"photos": {"kind": "images", **dataset}},
        models={"anomaly": example("anomaly", "anomaly")},
    )
    yield from _lines("trainmake", _ours(space))
    python = options.python
    if (
        python
        and not subprocess.run([python, "-c", "import anomalib"], capture_output=True).returncode
    ):
        yield from _lines("anomalib's PatchCore", _patchcore(space, python))
    else:
        console.say("to compare with anomalib, give `--python` an environment that has it")
