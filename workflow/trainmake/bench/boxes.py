"""Indexing drawn annotations of COCO's size, with a polygon for each box as COCO has."""

import io
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from trainmake.bench.running import peak_memory_mb
from trainmake.bench.timing import Line, Options
from trainmake.stages.index import Index
from trainmake.workspace import Workspace

_PHOTOS, _BOXES, _CLASSES = 118_000, 860_000, 80
_SIDE, _POINTS = 64, 24


def _write(root: Path) -> None:
    root.mkdir()
    photo = io.BytesIO()
    Image.new("RGB", (_SIDE, _SIDE)).save(photo, "JPEG")
    for number in range(_PHOTOS):
        # Bytes after a JPEG's end give each file a hash of its own.
        (root / f"{number}.jpg").write_bytes(photo.getvalue() + str(number).encode())
    size, random = {"width": _SIDE, "height": _SIDE}, np.random.default_rng(0)
    images = [{"id": n, "file_name": f"{n}.jpg", **size} for n in range(_PHOTOS)]
    categories = [{"id": n, "name": f"class {n}"} for n in range(_CLASSES)]
    with (root / "annotations.json").open("w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1])
        for number in range(_BOXES):
            values = random.uniform(1, _SIDE / 2, 2 * _POINTS).round(2).tolist()
            ids = {"id": number, "image_id": number % _PHOTOS, "category_id": number % _CLASSES}
            shapes = {"bbox": values[:4], "segmentation": [values], "area": 1.0, "iscrowd": 0}
            file.write((", " if number else ', "annotations": [') + json.dumps(ids | shapes))
        file.write("]}")


def measure(options: Options) -> Iterator[Line]:
    _write(Path("data"))
    start = time.perf_counter()
    space = Workspace(datasets={"d": {"kind": "coco", "path": "data"}})
    memory = peak_memory_mb(space, space.graph.job(Index, "d"))
    what = f"indexing {_PHOTOS:,} photos with {_BOXES:,} boxes: peak memory"
    yield Line(what, [memory], "MB", f"in {time.perf_counter() - start:.0f} s")
