"""The boxes and outlines of COCO annotations."""

from collections.abc import Mapping, Sequence
from typing import Any

from pycocotools import mask

from trainmake.datasets.boxes.sheet import (
    Corners,
    Outline,
    Sheet,
    extent,
    numbers,
    recorded_size,
    refuse_too_many,
)
from trainmake.decoders import outlines
from trainmake.tables.boxes import Standing


def shapes(annotation: Mapping[str, Any]) -> tuple[Corners | None, Outline | None]:
    """Return an annotation's `bbox` and `segmentation`. A box with no area is replaced by the outline's extent."""
    given, shape = annotation.get("bbox"), annotation.get("segmentation")
    box = _from_sides(numbers(given) if isinstance(given, list) else None)
    has_area = box and box[2] > box[0] and box[3] > box[1]
    if not shape or shape == [[]]:
        return box, None
    if isinstance(shape, list):
        listed = shape if all(isinstance(each, list) for each in shape) else [shape]
        polygons = list(map(numbers, listed))
        around = None if has_area else extent(numbers(n for each in listed for n in each))
        return around or box, tuple(map(outlines.polygon, polygons))
    runs = outlines.run_lengths(shape)
    around = _from_sides(mask.toBbox(runs).tolist()) if runs and not has_area else None
    return around or box, (runs,)


def _from_sides(values: Sequence[float] | None) -> Corners | None:
    if values is None or len(values) != 4:
        return None
    left, top, width, height = values
    return extent([left, top, left + width, top + height])


def sheet(
    file: str, image: Mapping[str, Any], annotations: Sequence[Mapping[str, Any]], *, crowds: bool
) -> Sheet:
    """Return one image's sheet. Without `crowds`, an `iscrowd` annotation is an ordinary object."""
    refuse_too_many(len(annotations), file)
    found = Sheet(file, "annotations[{}]", recorded_size(*image["size"]))
    for each in annotations:
        standing = Standing.CROWD if crowds and each["iscrowd"] else Standing.ORDINARY
        found.add(each["category_id"], each["corners"], each["id"], standing, each["outline"])
    return found


def doubt(sheets: Sequence[Sheet]) -> str | None:
    standings = [box.standing for each in sheets for box in each.boxes]
    crowds = standings.count(Standing.CROWD)
    if 2 * crowds <= len(standings):
        return None
    return (
        f"{crowds} of its {len(standings)} annotations are marked `iscrowd`, as CVAT marks every brush mask, and a crowd "
        "is neither learnt nor scored. If each is one object, set `crowds: objects`, and otherwise `crowds: ignore`."
    )
