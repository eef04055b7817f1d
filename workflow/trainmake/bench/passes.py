"""dinov2-small's features at 112 px in padded batches on each thread, against a pass for each row."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from trainmake.bench.photos import draw_photos
from trainmake.bench.running import SPARE_ENTRY, fill_afresh
from trainmake.bench.timing import Line, Options, Rates
from trainmake.stages.features.stage import Features
from trainmake.workspace import Workspace


def measure(options: Options) -> Iterator[Line]:
    draw_photos(Path("photos"), 512, 348, 348)
    entry = {"data": "photos", "resolution": 112, "batch": 16}
    # A backbone that may run its own code is given one row at a time.
    space = Workspace(
        precision=options.precision,
        datasets={"photos": {"kind": "images", "path": "photos", "val_fraction": 0}},
        features={"ours": entry, "alone": entry | {"trust_remote_code": True}},
    )
    sides = {}
    for name in ("ours", "alone"):
        stage = space.graph.job(Features, name, "train")
        space.build_inputs(stage)
        sides[name] = partial(fill_afresh, stage.rows(space.worker, SPARE_ENTRY))
    what = f"features at 112 px ({space.worker.hardware(stage).precision}) in padded passes"
    yield Rates(sides, options.rounds, "images").ratio(f"{what}, against a pass a row", "alone")
