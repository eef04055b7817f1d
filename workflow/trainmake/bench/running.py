"""What benchmarks share to run the real jobs: a scratch folder, demo data, Snakemake and a spare cache."""

import contextlib
import dataclasses
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import psutil
import yaml

from trainmake import layout
from trainmake.artifact.store import Results
from trainmake.bench.timing import Line
from trainmake.cache.builder import RowCache
from trainmake.cache.reading import open_unfinished_array
from trainmake.cache.spec import RowSpec
from trainmake.compute import threads
from trainmake.pipeline.stage import Stage
from trainmake.tables.rows import Array
from trainmake.workspace import Workspace

SPARE_ENTRY = Results().store.entry("benchmark")
"""A store entry that belongs to no stage, in which a benchmark can fill a cache."""


def drawn(count: int | None = 400) -> dict[str, Any]:
    """Return a config's `datasets`, with one dataset `photos` of `count` demo images."""
    return {"photos": {"kind": "images", "demo_items": count}}


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="trainmake-bench-") as folder, contextlib.chdir(folder):
        yield


def peak_memory_mb(space: Workspace, stage: Stage) -> float:
    space.build_inputs(stage)
    space.run_apart(stage)
    return float(space.worker.result(stage).meta.run["peak_memory_mb"])


def memory_growth(space: Workspace, rows: str, few: Stage, many: Stage) -> Line:
    less, more = (peak_memory_mb(space, stage) for stage in (few, many))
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


def watched(command: list[str]) -> tuple[float, float]:
    """Run a command, and return its seconds and its peak memory in MB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while (status := process.poll()) is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start, peak / 1e6


def example(name: str, model: str) -> dict[str, Any]:
    """A model's settings in one of the shipped examples."""
    config = yaml.safe_load((layout.ROOT / "examples" / f"{name}.yaml").read_bytes())
    return dict(config["models"][model])


def fill_afresh(spec: RowSpec) -> int:
    """Build the whole row cache with no row reuse, and return its number of rows."""
    SPARE_ENTRY.store.packs.remove(SPARE_ENTRY.packs())
    shutil.rmtree(SPARE_ENTRY.folder, ignore_errors=True)
    return len(RowCache(SPARE_ENTRY, dataclasses.replace(spec, family=None)).build().rows)


def filled_array(name: str) -> Array:
    """Return an array of the cache that `fill_afresh` built last."""
    rows = open_unfinished_array(SPARE_ENTRY, name)
    return rows[range(rows.shape[0])]
