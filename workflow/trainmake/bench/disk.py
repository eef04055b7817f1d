"""Training from a cache of which no row is in memory, against one that is wholly in memory.

Before each turn the kernel is told to forget the cache, and a turn reads no row twice. So every row
comes from the disk, as nearly all do when a cache is many times larger than the memory.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from trainmake.bench.photos import draw_many
from trainmake.bench.timing import Line, Options, Rates
from trainmake.workspace import Workspace, stepping

_PHOTOS, _STEPS = 20_000, 40


def measure(options: Options) -> Iterator[Line]:
    draw_many(Path("photos"), range(_PHOTOS), 178, 218)
    model = {"recipe": "splat", "data": "photos", "init": "random", "batch": 64, "packets": 256}
    model |= {"encoder_width": 16, "pixel_stride": 2, "steps": 10**5, "val_steps": 10**5}
    space = Workspace(
        precision=options.precision,
        datasets={"photos": {"kind": "images", "path": "photos"}},
        models={"m": model | {"compile": False, "save_seconds": 3600}},
    )
    steps = stepping(space.trainer("m"), _STEPS)
    packs = list(space.worker.store.packs.root.glob("*/*.pack"))

    def prepare(side: str) -> None:
        for path in packs:
            with path.open("rb") as file:
                if side == "memory":
                    file.read()
                else:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    rates = Rates({"disk": steps, "memory": steps}, options.rounds, "images", before=prepare)
    yield rates.ratio(
        "splat steps with every row from the disk, against from memory", "memory", "disk"
    )
