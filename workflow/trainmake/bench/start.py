"""Start-up overhead: a real run of one training step, against starting each job in a new Python."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from trainmake.artifact.store import Results
from trainmake.bench.running import drawn, snakemake
from trainmake.bench.timing import Line, Options
from trainmake.stages.export import Export
from trainmake.stages.model.stage import Chunk
from trainmake.stages.model.training import Training
from trainmake.workspace import SMALL_SPLAT, Workspace

_TARGET = "results/splat.onnx"


def _afresh(config: dict[str, Any]) -> float:
    """Time the baseline: Snakemake's planning, and then each job in a new Python process."""
    planning, space = snakemake("-n", _TARGET), Workspace(**config)
    start = time.perf_counter()
    for stage in space.graph.job(Export, "splat", "onnx").lineage():
        space.run_apart(
            space.graph.job(Chunk, "splat", 1) if isinstance(stage, Training) else stage
        )
    return planning + time.perf_counter() - start


def measure(options: Options) -> Iterator[Line]:
    models = {"splat": SMALL_SPLAT | {"steps": 1}}
    config = {"precision": options.precision, "datasets": drawn(None), "models": models}
    Path("config.yaml").write_text(yaml.safe_dump(config))

    def emptied(side: Callable[[], float]) -> float:
        shutil.rmtree(Results().root, ignore_errors=True)
        return side()

    sides = (lambda: snakemake(_TARGET), lambda: _afresh(config))
    rounds = [list(map(emptied, sides)) for _ in range(options.rounds)]
    yield Line("from no data to the splat's ONNX, with one step", [ours for ours, _ in rounds], "s")
    yield Line("the same, against jobs that each import torch", [b / a for a, b in rounds])
