"""The boxes of COCO annotations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pycocotools import mask

from trainmake.datasets.boxes.sheet import (
    Corners,
    Sheet,
    extent,
    numbers,
    recorded_size,
    refuse_too_many,
)
from trainmake.tables.boxes import Standing

_LONGEST_SIDE = 65_535


def corners(annotation: Mapping[str, Any]) -> Corners | None:
    """Return an annotation's `bbox`, or the extent of its `segmentation` if that has no area."""
    given = annotation.get("bbox")
    box = _from_sides(numbers(given) if isinstance(given, list) else None)
    if box and box[2] > box[0] and box[3] > box[1]:
        return box
    shape = annotation.get("segmentation")
    if isinstance(shape, list):
        polygons = shape if all(isinstance(each, list) for each in shape) else [shape]
        return extent(numbers(n for polygon in polygons for n in polygon)) or box
    return _from_sides(_around_mask(shape)) or box


def _from_sides(values: Sequence[float] | None) -> Corners | None:
    if values is None or len(values) != 4:
        return None
    left, top, width, height = values
    return extent([left, top, left + width, top + height])


def _around_mask(encoded: Any) -> list[float] | None:
    """Return the left, top, width and height of a run-length mask, or None if it is no such mask."""
    try:
        height, width = map(int, encoded["size"])
        if not 0 < min(height, width) <= max(height, width) <= _LONGEST_SIDE:
            return None
        runs = {"size": [height, width], "counts": encoded["counts"]}
        is_packed = isinstance(runs["counts"], str)
        return list(
            np.ravel(mask.toBbox(runs if is_packed else mask.frPyObjects(runs, height, width)))
        )
    except (TypeError, ValueError, KeyError, OverflowError):
        return None


def sheet(
    file: str, image: Mapping[str, Any], annotations: Sequence[Mapping[str, Any]], *, crowds: bool
) -> Sheet:
    """Return one image's sheet. Without `crowds`, an `iscrowd` annotation is an ordinary object."""
    refuse_too_many(len(annotations), file)
    found = Sheet(file, "annotations[{}]", recorded_size(*image["size"]))
    for each in annotations:
        standing = Standing.CROWD if crowds and each["iscrowd"] else Standing.ORDINARY
        found.add(each["category_id"], each["corners"], each["id"], standing)
    return found


def doubt(sheets: Sequence[Sheet]) -> str | None:
    standings = [box.standing for each in sheets for box in each.boxes]
    if 2 * (crowds := standings.count(Standing.CROWD)) <= len(standings):
        return None
    return (
        f"{crowds} of its {len(standings)} annotations are marked `iscrowd`, as CVAT marks every brush mask, and a crowd "
        "is neither learnt nor scored. If each is one object, set `crowds: objects`, and otherwise `crowds: ignore`."
    )
