"""Small datasets with boxes, inside data/."""

import json
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from support.datasets import Indexed


def picture(name, size=(100, 50), orientation=1):
    (path := Path("data", name)).parent.mkdir(parents=True, exist_ok=True)
    colour = np.random.default_rng(zlib.crc32(name.encode())).integers(256, size=3)
    (exif := Image.Exif())[0x0112] = orientation
    Image.new("RGB", size, tuple(colour.tolist())).save(path, exif=exif)


def text(name, content, encoding="utf-8"):
    (path := Path("data", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        (content if isinstance(content, str) else json.dumps(content)).encode(encoding)
    )


def bndbox(*corners):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    return f"<bndbox>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in tags)}</bndbox>"


def thing(name, *corners, more=""):
    return f"<object><name>{name}</name>{more}{bndbox(*corners) if corners else ''}</object>"


def xml(name, *things, size=(100, 50), filename=""):
    """The first thing is on line 2."""
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size) if size else ""
    lines = [f"<annotation><filename>{filename}</filename>{sides}", *things, "</annotation>"]
    text(name, "\n".join(lines))


def write_coco(root, scenes, classes):
    images, annotations = [], []
    for number, (name, image, boxes) in enumerate(scenes):
        image.save(root / name, quality=90)
        images.append(
            {"id": number, "file_name": name, "width": image.width, "height": image.height}
        )
        for label, left, top, right, bottom in boxes:
            ids = {"image_id": number, "category_id": 7 + classes.index(label)}
            annotations.append(ids | {"bbox": [left, top, right - left, bottom - top]})
    categories = [{"id": 7 + number, "name": name} for number, name in enumerate(classes)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (root / "annotations.json").write_text(json.dumps(content))


class Boxed(Indexed):
    def __init__(self, work, kind, **settings):
        super().__init__(work, kind, **{"val_fraction": 0, **settings})
        listed = work.results / "index/d/unusable_boxes.txt"
        self.unusable = listed.read_text().splitlines() if listed.exists() else []
        self.boxes = {
            item.get("file", item["id"]): [(self.classes[n], *rest) for n, *rest in item["boxes"]]
            for item in self.items
            if "boxes" in item
        }
