"""Reading a folder of LabelMe's files. Every shape with an area gives a box and an outline."""

import base64
import json
import math
from collections import Counter, defaultdict
from typing import Any

from trainmake.datasets.boxes.folder import AnnotatedFolder
from trainmake.datasets.boxes.settings import AnnotatedPhotos
from trainmake.datasets.boxes.sheet import (
    Corners,
    Sheet,
    extent,
    numbers,
    recorded_size,
    refuse_too_many,
)
from trainmake.datasets.files import DatasetFiles, as_text
from trainmake.decoders import maskfile, outlines
from trainmake.decoders.imagefile import MOST_PIXELS
from trainmake.decoders.outlines import Part
from trainmake.decoders.picture import Undecodable
from trainmake.errors import UserError
from trainmake.tables.boxes import Standing
from trainmake.tables.index import Contents

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_CIRCLE_POINTS = 96


def index(files: DatasetFiles, settings: AnnotatedPhotos) -> Contents:
    folder, unread = AnnotatedFolder(files, settings), Counter[str]()
    sheets = []
    for name in files.hash(folder.named(".json")):
        try:
            content = json.loads(as_text(files.read(name)))
        except (ValueError, RecursionError) as fault:
            raise UserError(f"{files.root / name} is not valid JSON: {fault}") from None
        if isinstance(content, dict) and isinstance(content.get("shapes"), list):
            sheets.append(_sheet(content, name, unread))
    folder.pair(sheets, "a .json file with LabelMe's `shapes`")
    if unread:
        listed = ", ".join(f"{count} {kind}" for kind, count in sorted(unread.items()))
        folder.contents.warnings.append(f"some shapes are not read: {listed}")
    return folder.index(folder.by_folders())


def _sheet(content: dict[str, Any], file: str, unread: Counter[str]) -> Sheet:
    refuse_too_many(len(content["shapes"]), file)
    size = recorded_size(content.get("imageWidth"), content.get("imageHeight"))
    sheet = Sheet(file, "shapes[{}]", size, photo=str(content.get("imagePath") or ""))
    objects: dict[tuple[str, str], list[tuple[int, Corners, Part | None]]] = defaultdict(list)
    for place, shape in enumerate(content["shapes"]):
        shape = shape if isinstance(shape, dict) else {}
        label = "" if shape.get("label") is None else str(shape["label"]).strip()
        kind = str(shape.get("shape_type") or "polygon")
        if kind in _WITHOUT_AREA:
            unread[f"of the type {kind}"] += 1
            continue
        coordinates = _coordinates(kind, shape.get("points"))
        if not coordinates or (corners := extent(coordinates)) is None:
            sheet.add(label, None, place)
        elif label == "__ignore__":
            sheet.unscored.append(_outline(kind, shape, coordinates, corners))
        else:
            group = shape.get("group_id")
            key = f"shape {place}" if group is None else f"group {group}"
            objects[label, key].append(
                (place, corners, _outline(kind, shape, coordinates, corners))
            )
    for (label, _), parts in objects.items():
        places, boxes, outline = zip(*parts, strict=True)
        is_difficult = content["shapes"][places[0]].get("difficult") is True
        standing = Standing.DIFFICULT if is_difficult else Standing.ORDINARY
        sheet.add(label, extent([n for box in boxes for n in box]), places[0], standing, outline)
    return sheet


def _coordinates(kind: str, points: Any) -> list[float] | None:
    """Return x0, y0, x1, y1 and so on. A circle, given by its centre and a point on it, becomes a polygon."""
    if not isinstance(points, list) or any(not isinstance(p, list) or len(p) != 2 for p in points):
        return None
    coordinates = numbers(n for point in points for n in point)
    if kind == "circle" and coordinates and len(points) == 2:
        (x, y), radius = coordinates[:2], math.dist(coordinates[:2], coordinates[2:])
        angles = (math.tau * n / _CIRCLE_POINTS for n in range(_CIRCLE_POINTS))
        return [n for a in angles for n in (x + radius * math.cos(a), y + radius * math.sin(a))]
    return coordinates


def _outline(
    kind: str, shape: dict[str, Any], coordinates: list[float], corners: Corners
) -> Part | None:
    if kind == "rectangle":
        return outlines.rectangle(*corners)
    if kind != "mask":
        return outlines.polygon(coordinates)
    try:
        values = maskfile.read(base64.b64decode(str(shape.get("mask"))), MOST_PIXELS).values
    except (ValueError, Undecodable):
        return None
    # The second point is the mask's last pixel, and not the edge after it.
    left, top, right, bottom = map(math.floor, corners)
    return outlines.region(values % maskfile.COLOUR > 0) | {
        "box": [left, top, right + 1, bottom + 1]
    }
