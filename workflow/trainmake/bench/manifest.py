"""Indexing a manifest of a million rows, against one of 100,000. Each row has its own file."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from trainmake.artifact.store import Results
from trainmake.bench.running import peak_memory_mb
from trainmake.bench.timing import Line, Options
from trainmake.stages.index import Index
from trainmake.workspace import Workspace

_FEW, _MANY = 100_000, 1_000_000
_CLASSES = 1000


def _write(root: Path, count: int) -> None:
    """Write a manifest and its files. Indexing decodes no file, so they need not be real pictures."""
    for number in range(_CLASSES):
        (root / str(number)).mkdir(parents=True)
    with (root / "labels.csv").open("w") as manifest:
        manifest.write("image,label,group\n")
        for row in range(count):
            (root / f"{row % _CLASSES}/photo{row}.jpg").write_text(str(row))
            # Name the file without its folder or extension, which is the slowest form to find.
            manifest.write(f"photo{row},class {row % _CLASSES},{row // 5}\n")


def _cost(count: int) -> tuple[float, float]:
    """Return the seconds and megabytes per thousand rows of indexing, with listing and hashing."""
    shutil.rmtree(Results().root, ignore_errors=True)
    start = time.perf_counter()
    space = Workspace(datasets={"d": {"kind": "images", "path": count, "manifest": "labels.csv"}})
    memory = peak_memory_mb(space, space.graph.job(Index, "d"))
    return (time.perf_counter() - start) * 1000 / count, memory * 1000 / count


def measure(options: Options) -> Iterator[Line]:
    for count in (_FEW, _MANY):
        _write(Path(str(count)), count)
    rounds = [(_cost(_FEW), _cost(_MANY)) for _ in range(options.rounds)]
    for place, (what, unit) in enumerate((("time", "s"), ("memory", "MB"))):
        few, many = (cost[place] for cost in rounds[-1])
        yield Line(
            f"a manifest row's {what} among a million, against among 100,000",
            [large[place] / small[place] for small, large in rounds],
            detail=f"{many * _MANY / 1000:.0f} {unit} against {few * _FEW / 1000:.0f} {unit}",
        )
