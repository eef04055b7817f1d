"""Splat training while another process keeps one core busy: all threads against one thread."""

import contextlib
import statistics
import subprocess
import sys
from collections.abc import Iterator

from trainmake.bench.running import drawn
from trainmake.bench.timing import Line, Options
from trainmake.compute import threads
from trainmake.stages.model.stage import Chunk
from trainmake.workspace import SMALL_SPLAT, Workspace

_STEPS = 60


@contextlib.contextmanager
def _one_core_busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            yield
        finally:
            neighbour.kill()


def measure(options: Options) -> Iterator[Line]:
    settings = SMALL_SPLAT | {"compile": False, "steps": 100_000, "val_steps": 100_000}
    models = {"splat": settings}
    space = Workspace(device="cpu", precision=options.precision, datasets=drawn(), models=models)
    run = space.training("splat").run_in(space.worker)

    def rate(count: int) -> float:
        space.run_apart(space.graph.job(Chunk, "splat", run.step() + _STEPS), count)
        return float(run.progress()["steps_per_second"])

    with _one_core_busy():
        pairs = [(rate(threads.available()), rate(1)) for _ in range(options.rounds)]
    every, one = map(statistics.median, zip(*pairs, strict=True))
    yield Line(
        "splat training beside a busy process, on every thread against on one",
        [first / second for first, second in pairs],
        detail=f"{every:.3g} against {one:.3g} steps/s",
    )
