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
from trainmake.artifact.meta import Meta
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.cache.engine import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.compute import threads
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.jobs import dispatch
from trainmake.pipeline.jobs.train import open_trainer
from trainmake.pipeline.jobs.worker import Worker
from trainmake.pipeline.plan import Plan, validate
from trainmake.train.loop import Trainer
from trainmake.train.run import Run


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="trainmake-bench-") as folder, contextlib.chdir(folder):
        yield


def worker_for(**config: Any) -> Worker:
    return Worker(Graph(Plan(validate(config))), threads.available())


def build_inputs(worker: Worker, stage: Stage) -> None:
    for earlier in stage.lineage():
        if earlier is not stage and earlier.kind != "train":
            dispatch.build(worker, earlier)


def example(name: str, model: str) -> dict[str, Any]:
    """A model's settings in one of the shipped examples."""
    config = yaml.safe_load((layout.ROOT / "examples" / f"{name}.yaml").read_bytes())
    return dict(config["models"][model])


def trainer_for(worker: Worker, model: str) -> Trainer:
    """The trainer of the model's only phase, as its first chunk would open it."""
    (stage,) = worker.graph.phases(model)
    build_inputs(worker, stage)
    record = worker.record(stage)
    return open_trainer(worker, stage, record, Run(Entry(record.fingerprint)))


def stepping(trainer: Trainer, steps: int) -> Callable[[], float]:
    """A side that takes that many steps, with the log lines and saves that fall due."""

    def side() -> float:
        for _ in range(steps):
            trainer.step()
        wait_for(next(trainer.network.parameters()))
        return steps * trainer.job.phase.batch

    return side


def wait_for(result: Tensor) -> None:
    """A GPU's work is only queued until a value is read."""
    result.detach().flatten()[0].item()


def fill_afresh(spec: RowSpec) -> int:
    """The whole row cache, with nothing reused."""
    entry = Entry("benchmark")
    shutil.rmtree(entry.folder, ignore_errors=True)
    return int(RowCache(entry, dataclasses.replace(spec, family=None)).build()["n_rows"])


def run_job(worker: Worker, output: str) -> None:
    """In a process of its own, as a rule runs it."""
    list(worker.graph.stages())
    command = [sys.executable, "-m", "trainmake", "job", str(worker.graph.plan.save()), output]
    subprocess.run([*command, "--log", "job.log", "--threads", str(worker.threads)], check=True)


def peak_memory_mb(worker: Worker, stage: Stage) -> float:
    build_inputs(worker, stage)
    run_job(worker, str(stage.meta_path))
    meta = Meta.read(stage.meta_path)
    assert meta is not None
    return float(meta.run["peak_memory_mb"])
