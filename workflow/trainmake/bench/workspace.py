"""A throwaway work folder in which a benchmark runs the real jobs."""

import contextlib
import dataclasses
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from torch import Tensor

from trainmake import layout
from trainmake.artifact.store import Results
from trainmake.cache.engine import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.compute import threads
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.registry import KINDS
from trainmake.stages.train import Training
from trainmake.train.loop import Trainer
from trainmake.train.run import Run

SPARE_ENTRY = Results().store.entry("benchmark")
"""Where a benchmark fills a cache that no stage has."""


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

    def trainer(self, model: str) -> Trainer:
        """The trainer of the model's first phase, as its first chunk would open it."""
        self.build_inputs(stage := self.graph.job(Training, model, 0))
        entry = self.worker.store.entry(self.worker.wanted(stage).fingerprint)
        return stage.open_trainer(self.worker, Run(entry))

    def peak_memory_mb(self, stage: Stage) -> float:
        """That of the stage's job in a process of its own, as a rule runs it."""
        self.build_inputs(stage)
        words = [layout.LAUNCHER, "job", self.graph.plan.save(), stage.output, "--log", "job.log"]
        subprocess.run(
            [sys.executable, "-P", *map(str, words), f"--threads={self.worker.threads}"], check=True
        )
        return float(self.worker.result(stage).meta.run["peak_memory_mb"])


def example(name: str, model: str) -> dict[str, Any]:
    """A model's settings in one of the shipped examples."""
    config = yaml.safe_load((layout.ROOT / "examples" / f"{name}.yaml").read_bytes())
    return dict(config["models"][model])


def stepping(trainer: Trainer, steps: int) -> Callable[[], float]:
    """A side that takes that many steps, with the log lines and saves that fall due."""

    def side() -> float:
        for _ in range(steps):
            trainer.step()
        wait_for(next(trainer.network.parameters()))
        return steps * trainer.assignment.phase.batch

    return side


def wait_for(result: Tensor) -> None:
    """A GPU's work is only queued until a value is read."""
    result.detach().flatten()[0].item()


def fill_afresh(spec: RowSpec) -> int:
    """The whole row cache, with nothing reused."""
    shutil.rmtree(SPARE_ENTRY.folder, ignore_errors=True)
    return int(RowCache(SPARE_ENTRY, dataclasses.replace(spec, family=None)).build()["n_rows"])
