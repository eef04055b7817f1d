"""LabelMe's JSON: a file for each photo. Every shape with an area gives a box and an outline."""

import base64
import math
from collections import defaultdict
from typing import Any

from trainmake.datasets.forms.documents import as_record, parse_json, records
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import (
    AnnotationFile,
    Corners,
    Sheet,
    class_name,
    ellipse,
    extent,
    numbers,
    recorded_size,
    refuse_too_many,
)
from trainmake.decoders import maskfile, outlines
from trainmake.decoders.imagefile import MOST_PIXELS
from trainmake.decoders.outlines import Part
from trainmake.decoders.picture import Undecodable
from trainmake.tables.boxes import Standing

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def parse(data: bytes, file: str, settings: BoxSettings) -> AnnotationFile:
    content = as_record(parse_json(data, file))
    return AnnotationFile(
        [_sheet(content, file)] if isinstance(content.get("shapes"), list) else []
    )


def _sheet(content: dict[str, Any], file: str) -> Sheet:
    refuse_too_many(len(content["shapes"]), file)
    size = recorded_size(content.get("imageWidth"), content.get("imageHeight"))
    sheet = Sheet(file, "shapes[{}]", size, photo=str(content.get("imagePath") or ""))
    objects: dict[tuple[str, str], list[tuple[int, Corners, Part | None]]] = defaultdict(list)
    for place, shape in enumerate(records(content["shapes"])):
        label, kind = class_name(shape.get("label")), str(shape.get("shape_type") or "polygon")
        if kind in _WITHOUT_AREA:
            sheet.unread.append(kind)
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
        return ellipse(x, y, radius, radius)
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
