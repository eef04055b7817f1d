"""Whether the boxes' four numbers mean what their form says, by how the boxes lie on their photos."""

import math
from collections.abc import Sequence
from typing import get_args

from trainmake.datasets.forms.settings import BoxFormat
from trainmake.datasets.forms.sheet import Sheet, WrittenBox, as_corners
from trainmake.drawing.sheets import spread

Size = tuple[float, float]
_MEANINGS = {
    "xyxy": "two corners",
    "xywh": "a corner and a size",
    "cxcywh": "a centre and a size",
}
_LEAST_BOXES, _MOST_BOXES = 8, 5000
_SUSPICIOUS = 0.25
"""A larger share of boxes that are out of place is no longer objects cut off by the photo's edge."""
_MARGIN = 0.03


def _lies_on(box: WrittenBox, box_format: BoxFormat, sizes: Sequence[Size]) -> bool:
    left, top, right, bottom = as_corners(box.written, box_format) or box.corners
    return (left <= right and top <= bottom) and any(
        min(left / width, top / height) >= -_MARGIN
        and max(right / width, bottom / height) <= 1 + _MARGIN
        for width, height in sizes
    )


def _has_its_area(box: WrittenBox, box_format: BoxFormat) -> bool:
    left, top, right, bottom = as_corners(box.written, box_format) or box.corners
    return not box.area or math.isclose(box.area, (right - left) * (bottom - top), rel_tol=0.1)


def doubt(sheets: Sequence[tuple[Sheet, Sequence[Size]]]) -> str | None:
    """Say why the boxes seem to follow another convention. Each sheet comes with the sizes that its picture may have."""
    boxes = [(s, box, sizes) for s, sizes in sheets for box in s.boxes if box.written]
    boxes = [boxes[place] for place in spread(len(boxes), _MOST_BOXES)]
    if len(boxes) < _LEAST_BOXES:
        return None

    def faulty(box_format: BoxFormat | None, *, by_area: bool) -> list[str]:
        return [
            sheet.where(box.place)
            for sheet, box, sizes in boxes
            for meant in [box_format or sheet.box_format]
            if not _lies_on(box, meant, sizes) or (by_area and not _has_its_area(box, meant))
        ]

    own = boxes[0][0].box_format
    for by_area in (False, True):
        wrong = faulty(None, by_area=by_area)
        counts = {each: len(faulty(each, by_area=by_area)) for each in get_args(BoxFormat)}
        best = min(counts, key=counts.__getitem__)
        if len(wrong) > _SUSPICIOUS * len(boxes) and 5 * counts[best] < len(wrong):
            return (
                f"its boxes seem to be {_MEANINGS[best]}. Read as {_MEANINGS[own]}, {len(wrong) / len(boxes):.0%} are "
                f"reversed, leave their photos or lack their `area`, such as {wrong[0]}. Set `box_format: {best}`, "
                f"or `box_format: {own}` if they are right as they are."
            )
    outside = faulty(None, by_area=False)
    if 2 * len(outside) > len(boxes):
        return (
            f"most of its boxes leave their photos or are reversed, such as {outside[0]}, so they may have been drawn "
            f"on larger photos. Export them again, or set `box_format: {own}` if they are right as they are."
        )
    return None
