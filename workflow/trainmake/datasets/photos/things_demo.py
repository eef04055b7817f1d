"""Demo photos of a few kinds of thing, with their boxes written as each labelling tool writes them."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from trainmake.datasets.photos.demo import landscape

CLASSES = ("ball", "crate", "ring", "tree")
_SIZES = ((192, 144), (144, 192), (192, 108))
_CELL = 48


class Scene(NamedTuple):
    name: str
    image: Image.Image
    boxes: list[tuple[str, int, int, int, int]]
    """Each thing's class, left, top, right and bottom."""


def thing(pen: ImageDraw.ImageDraw, name: str, x: int, y: int, side: int) -> None:
    box = (x, y, x + side, y + side)
    if name == "ball":
        pen.ellipse(box, (220, 40, 40), "black")
    elif name == "crate":
        pen.rectangle(box, (200, 160, 90), "black", 2)
        pen.line([(x, y), (x + side, y + side), (x + side, y), (x, y + side)], "black", 2)
    elif name == "tree":
        pen.polygon(
            [(x, y + side), (x + side, y + side), (x + side // 2, y)], (20, 200, 60), "black"
        )
    else:
        pen.ellipse(box, None, "white", 6)


def scenes(count: int) -> Iterator[Scene]:
    for number in range(count):
        random = np.random.default_rng([3, number])
        width, height = _SIZES[number % len(_SIZES)]
        image = landscape(random, str(random.choice(["day", "night", "sunset"])), width, height)
        boxes = []
        for row, column in np.ndindex(height // _CELL, width // _CELL):
            if random.random() < 0.3:
                name, side = str(random.choice(CLASSES)), int(random.integers(20, _CELL))
                x, y = (int(_CELL * n + random.integers(_CELL - side)) for n in (column, row))
                thing(ImageDraw.Draw(image), name, x, y, side - 1)
                boxes.append((name, x, y, x + side, y + side))
        yield Scene(f"{number:05d}.jpg", image, boxes)


def _save(root: Path, scene: Scene, suffix: str, annotation: str) -> None:
    path = root / scene.name
    scene.image.save(path, quality=90)
    path.with_suffix(suffix).write_text(annotation)


def write_voc(root: Path, drawn: Iterable[Scene]) -> None:
    size = "<size><width>{}</width><height>{}</height></size>\n"
    box = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>\n"
    for scene in drawn:
        inside = size.format(*scene.image.size) + "".join(box.format(*b) for b in scene.boxes)
        _save(root, scene, ".xml", f"<annotation>\n{inside}</annotation>\n")


def write_yolo(root: Path, drawn: Iterable[Scene]) -> None:
    (root / "classes.txt").write_text("\n".join(CLASSES))
    for scene in drawn:
        rows = []
        for name, *corners in scene.boxes:
            start, end = np.reshape(corners, (2, 2)) / scene.image.size
            values = (f"{each:.6f}" for each in (*(start + end) / 2, *(end - start)))
            rows.append(f"{CLASSES.index(name)} {' '.join(values)}\n")
        _save(root, scene, ".txt", "".join(rows))


def _outline(name: str, left: int, top: int, right: int, bottom: int) -> dict[str, object]:
    x, y = (left + right) / 2, (top + bottom) / 2
    if name in ("ball", "ring"):
        return {"shape_type": "circle", "points": [[x, y], [right, y]]}
    if name == "tree":
        return {"shape_type": "polygon", "points": [[left, bottom], [right, bottom], [x, top]]}
    return {"shape_type": "rectangle", "points": [[left, top], [right, bottom]]}


def write_labelme(root: Path, drawn: Iterable[Scene]) -> None:
    for scene in drawn:
        shapes = [{"label": box[0], **_outline(*box)} for box in scene.boxes]
        size = {"imageWidth": scene.image.width, "imageHeight": scene.image.height}
        _save(root, scene, ".json", json.dumps({"shapes": shapes, "imagePath": scene.name} | size))


WRITERS: dict[str, Callable[[Path, Iterable[Scene]], None]] = {
    "voc": write_voc,
    "yolo": write_yolo,
    "labelme": write_labelme,
}
