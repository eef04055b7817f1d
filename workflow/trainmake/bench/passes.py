"""dinov2-small's features at 112 px in padded batches on each thread, against a pass for each row."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from trainmake.bench.photos import draw_photos
from trainmake.bench.timing import Line, Options, Rates
from trainmake.bench.workspace import SPARE_ENTRY, Workspace, fill_afresh
from trainmake.stages.features.stage import Features


def measure(options: Options) -> Iterator[Line]:
    draw_photos(Path("photos"), 512, 348, 348)
    entry = {"data": "photos", "resolution": 112, "batch": 16}
    space = Workspace(
        edition=3,
        precision=options.precision,
        datasets={"photos": {"kind": "images", "path": "photos", "val_fraction": 0}},
        features={"ours": entry, "alone": entry | {"padded_passes": False}},
    )
    sides = {}
    for name in ("ours", "alone"):
        space.build_inputs(stage := space.graph.job(Features, name, "train"))
        sides[name] = partial(fill_afresh, stage.rows(space.worker, SPARE_ENTRY))
    what = f"features at 112 px ({space.worker.hardware(stage).precision}) in padded passes"
    yield Rates(sides, options.rounds, "images").ratio(f"{what}, against a pass a row", "alone")
