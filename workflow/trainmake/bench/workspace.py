"""A throwaway work folder in which a benchmark runs the real jobs."""

import contextlib
import dataclasses
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from torch import Tensor

from trainmake import layout
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Results
from trainmake.bench.timing import Line
from trainmake.cache.builder import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.compute import threads
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.model.training import Training
from trainmake.train.loop import Trainer

SPARE_ENTRY = Results().store.entry("benchmark")
"""A store entry that belongs to no stage, in which a benchmark can fill a cache."""


SMALL_SPLAT = {"recipe": "splat", "data": "photos", "image_size": 64, "packets": 128, "batch": 32}


def drawn(count: int | None = 400) -> dict[str, Any]:
    """Return a config's `datasets`, with one dataset `photos` of `count` demo images."""
    return {"photos": {"kind": "images", "demo_items": count}}


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="trainmake-bench-") as folder, contextlib.chdir(folder):
        yield


class Workspace:
    """A config's stages, run in this process and in the current folder."""

    def __init__(self, **config: Any) -> None:
        self.graph = Graph(Plan(validate(config)), KINDS)
        self.worker = Worker.of(self.graph.plan, threads.available())

    def build_inputs(self, stage: Stage) -> None:
        for earlier in stage.lineage():
            if earlier is not stage:
                earlier.run(self.worker)

    def build(self, stage: Stage) -> Result:
        self.build_inputs(stage)
        stage.run(self.worker)
        return self.worker.result(stage)

    def training(self, model: str) -> Training:
        """Build the inputs of the model's first training phase, and return that stage."""
        self.build_inputs(stage := self.graph.job(Training, model, 0))
        return stage

    def trainer(self, model: str) -> Trainer:
        """Return the trainer of the model's first phase, as its first chunk would open it."""
        stage = self.training(model)
        return stage.open_trainer(self.worker, stage.run_in(self.worker))

    def run_apart(self, job: Job, threads: int | None = None) -> None:
        """Run the job in separate processes, as a Snakemake rule does."""
        words = ["job", self.graph.plan.save(), job.output, "--log", "job.log"]
        words += ["--threads", threads or self.worker.threads, "--processes", job.processes]
        subprocess.run(layout.command(*words), check=True)

    def peak_memory_mb(self, stage: Stage) -> float:
        self.build_inputs(stage)
        self.run_apart(stage)
        return float(self.worker.result(stage).meta.run["peak_memory_mb"])

    def memory_growth(self, rows: str, few: Stage, many: Stage) -> Line:
        less, more = map(self.peak_memory_mb, (few, many))
        detail = f"{more:.0f} against {less:.0f} MB"
        return Line(f"its peak memory at ten times the {rows}", [more / less], detail=detail)


def snakemake_command(*words: str) -> list[str]:
    command = [sys.executable, "-m", "snakemake", "-s", str(layout.WORKFLOW)]
    return [*command, f"-j{threads.available()}", *words]


def snakemake(*words: str) -> float:
    """Run Snakemake in the current folder, and return the seconds that it took."""
    start = time.perf_counter()
    subprocess.run(snakemake_command(*words), check=True, capture_output=True)
    return time.perf_counter() - start


def example(name: str, model: str) -> dict[str, Any]:
    """A model's settings in one of the shipped examples."""
    config = yaml.safe_load((layout.ROOT / "examples" / f"{name}.yaml").read_bytes())
    return dict(config["models"][model])


def stepping(trainer: Trainer, steps: int) -> Callable[[], float]:
    """Return a function for `Rates` that trains `steps` steps, with any logging and saves that fall due."""

    def side() -> float:
        for _ in range(steps):
            trainer.step()
        wait_for(next(trainer.network.parameters()))
        return steps * trainer.assignment.phase.batch

    return side


def wait_for(result: Tensor) -> None:
    """Wait for the GPU's queued work to finish, by reading one value of `result`."""
    result.detach().flatten()[0].item()


def fill_afresh(spec: RowSpec) -> int:
    """Build the whole row cache with no row reuse, and return its number of rows."""
    shutil.rmtree(SPARE_ENTRY.folder, ignore_errors=True)
    return int(
        RowCache(SPARE_ENTRY, dataclasses.replace(spec, family=None, packed=False)).build()[
            "n_rows"
        ]
    )
