"""Demo objects in COCO's format: a few kinds of thing, scattered over landscapes."""

import json
from pathlib import Path

import numpy as np
from PIL import ImageDraw

from trainmake.datasets.photos.demo import landscape
from trainmake.datasets.photos.things_demo import thing

_CATEGORIES = {1: "ball", 2: "crate", 5: "tree", 7: "ring"}


def draw(root: Path, count: int, train: str, val: str) -> None:
    (root / "annotations").mkdir()
    for split, ids in ((train, range(count * 3 // 4)), (val, range(count * 3 // 4, count))):
        (root / split).mkdir(parents=True, exist_ok=True)
        images, annotations = [], []
        for id_ in ids:
            random = np.random.default_rng([2, id_])
            image = landscape(random, str(random.choice(["day", "night", "sunset"])), 160, 120)
            for cell, (category, name) in zip(
                random.permutation(4), _CATEGORIES.items(), strict=True
            ):
                if random.random() < 0.4:
                    side = int(random.integers(32, 52))
                    x = int(cell % 2 * 80 + random.integers(80 - side))
                    y = int(cell // 2 * 60 + random.integers(60 - side))
                    thing(ImageDraw.Draw(image), name, x, y, side)
                    place = {"bbox": [x, y, side, side], "area": side * side, "iscrowd": 0}
                    ids_of = {"id": id_ * 10 + category, "image_id": id_, "category_id": category}
                    annotations.append(ids_of | place)
            image.save(root / split / f"{id_:012d}.jpg", quality=90)
            images.append({"id": id_, "file_name": f"{id_:012d}.jpg", "width": 160, "height": 120})
        categories = [{"id": id_, "name": name} for id_, name in _CATEGORIES.items()]
        content = {"images": images, "annotations": annotations, "categories": categories}
        (root / "annotations" / f"instances_{split}.json").write_text(json.dumps(content))
