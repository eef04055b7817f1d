"""A throwaway work folder in which a benchmark runs the real jobs."""

import contextlib
import dataclasses
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from trainmake.artifact.meta import Meta
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.cache.engine import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.compute import threads
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.jobs import dispatch
from trainmake.pipeline.jobs.worker import Worker
from trainmake.pipeline.plan import Plan, validate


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
