"""The memory of a classifier's model job with 10,000 classes, at two sizes of the val split."""

from collections.abc import Iterator
from pathlib import Path

from trainmake.bench.photos import draw_many
from trainmake.bench.running import memory_growth
from trainmake.bench.timing import Line, Options
from trainmake.stages.model.stage import Model
from trainmake.workspace import Workspace

_CLASSES, _SIZES = 10_000, {"few": 490, "many": 4900}


def measure(options: Options) -> Iterator[Line]:
    photos = Path("photos")
    draw_many(photos, range(_CLASSES + max(_SIZES.values())), 32, 32)
    for name, count in _SIZES.items():
        rows = (
            f"{n:06d}.jpg,class {n % _CLASSES},{'train' if n < _CLASSES else 'val'}\n"
            for n in range(_CLASSES + count)
        )
        (photos / f"{name}.csv").write_text("".join(["file,label,split\n", *rows]))
    model = {"recipe": "classifier", "image_size": 16, "width": 4, "steps": 2}
    space = Workspace(
        precision=options.precision,
        datasets={n: {"kind": "images", "path": "photos", "manifest": f"{n}.csv"} for n in _SIZES},
        models={name: model | {"data": name} for name in _SIZES},
    )
    few, many = (space.graph.job(Model, name) for name in _SIZES)
    yield memory_growth(space, f"val photos, with {_CLASSES:,} classes", few, many)
