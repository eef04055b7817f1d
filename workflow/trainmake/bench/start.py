"""What `make` spends outside its steps: a real run of one step, against its jobs started afresh."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from trainmake.artifact.store import Results
from trainmake.bench.timing import Line, Options
from trainmake.bench.workspace import Workspace, snakemake
from trainmake.stages.export import Export
from trainmake.stages.model.stage import Chunk
from trainmake.stages.model.training import Training

_SPLAT = {"recipe": "splat", "data": "photos", "image_size": 64, "packets": 128, "batch": 32}
_TARGET = "results/splat.onnx"


def _afresh(config: dict[str, Any]) -> float:
    """Snakemake's planning, and then each job in a Python that imports all that it needs."""
    planning, space = snakemake("-n", _TARGET), Workspace(**config)
    start = time.perf_counter()
    for stage in space.graph.job(Export, "splat", "onnx").lineage():
        space.run_apart(
            space.graph.job(Chunk, "splat", 1) if isinstance(stage, Training) else stage
        )
    return planning + time.perf_counter() - start


def measure(options: Options) -> Iterator[Line]:
    config = {
        "precision": options.precision,
        "datasets": {"photos": {"kind": "images"}},
        "models": {"splat": _SPLAT | {"steps": 1}},
    }
    Path("config.yaml").write_text(yaml.safe_dump(config))
    ours, afresh = list[float](), list[float]()
    for _ in range(options.rounds):
        for seconds, side in (
            (ours, lambda: snakemake(_TARGET)),
            (afresh, lambda: _afresh(config)),
        ):
            shutil.rmtree(Results().root, ignore_errors=True)
            seconds.append(side())
    yield Line("from no data to the splat's ONNX, with one step", ours, "s")
    yield Line(
        "the same, against jobs that each import torch",
        [theirs / seconds for seconds, theirs in zip(ours, afresh, strict=True)],
    )
