"""Reading a folder of LabelMe's files. Every shape with an area gives a box."""

import json
import math
from collections import Counter, defaultdict
from typing import Any

from trainmake.datasets.boxes.folder import Folder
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
from trainmake.errors import UserError
from trainmake.tables.boxes import Standing
from trainmake.tables.index import Contents

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def index(files: DatasetFiles, settings: AnnotatedPhotos) -> Contents:
    folder, unread = Folder(files, settings), Counter[str]()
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
    objects: dict[tuple[str, str], list[tuple[int, Corners]]] = defaultdict(list)
    for place, shape in enumerate(content["shapes"]):
        shape = shape if isinstance(shape, dict) else {}
        label = "" if shape.get("label") is None else str(shape["label"]).strip()
        if (kind := str(shape.get("shape_type") or "polygon")) in _WITHOUT_AREA:
            unread[f"of the type {kind}"] += 1
        elif label == "__ignore__":
            unread[f"labelled {label}"] += 1
        elif (corners := _corners(kind, shape.get("points"))) is None:
            sheet.add(label, None, place)
        else:
            group = shape.get("group_id")
            key = f"shape {place}" if group is None else f"group {group}"
            objects[label, key].append((place, corners))
    for (label, _), parts in objects.items():
        first, corners = parts[0][0], extent([n for _, each in parts for n in each])
        is_difficult = content["shapes"][first].get("difficult") is True
        sheet.add(label, corners, first, Standing.DIFFICULT if is_difficult else Standing.ORDINARY)
    return sheet


def _corners(kind: str, points: Any) -> Corners | None:
    if not isinstance(points, list) or any(not isinstance(p, list) or len(p) != 2 for p in points):
        return None
    coordinates = numbers(n for point in points for n in point)
    if kind == "circle" and coordinates and len(points) == 2:
        (x, y), radius = coordinates[:2], math.dist(coordinates[:2], coordinates[2:])
        return x - radius, y - radius, x + radius, y + radius
    return extent(coordinates)
