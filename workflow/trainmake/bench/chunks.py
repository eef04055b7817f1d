"""The overhead of Snakemake and its jobs on `examples/splat.yaml`, from real runs with short chunks."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from trainmake.bench.running import drawn, example, snakemake
from trainmake.bench.timing import Line, Options
from trainmake.workspace import Workspace, stepping

_CHUNKS = 4


def measure(options: Options) -> Iterator[Line]:
    settings = example("splat", "splat_decoder")
    config = {
        "precision": options.precision,
        "datasets": drawn(),
    }
    trainer = Workspace(**config, models={"one": settings}).trainer("one")
    short = {"chunk_steps": 1, "steps": 2 + options.rounds * _CHUNKS}
    short["compile"] = trainer.kernels.in_use
    Path("config.yaml").write_text(yaml.safe_dump(config | {"models": {"splat": settings | short}}))
    steps = stepping(trainer, 4)
    steps()
    snakemake("results/models/splat/chunks/1.json")
    chunks, shares, costs = -(-settings["steps"] // settings["chunk_steps"]), [], []
    for number in range(1, options.rounds + 1):
        start = time.perf_counter()
        steps()
        step = (time.perf_counter() - start) / 4
        # Snakemake's own start is counted with the chunks, so this errs on the high side.
        whole = snakemake(f"results/models/splat/chunks/{1 + number * _CHUNKS}.json")
        costs.append(whole / _CHUNKS - step)
        shares.append(100 * chunks * costs[-1] / (chunks * costs[-1] + settings["steps"] * step))
    detail = f"{statistics.median(costs):.2f} s a chunk, {step:.3g} s a step"
    what = f"workflow overhead of {chunks} chunks of {settings['chunk_steps']} steps"
    yield Line(what, shares, "%", detail)
