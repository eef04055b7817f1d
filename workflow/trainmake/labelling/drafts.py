"""A draft: one photo's labels, for a person to correct. Places are pixels of the upright photo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from trainmake.answers import Answer, Classified, Detected, Segmented
from trainmake.tables.masks import BACKGROUND, IGNORED
from trainmake.tables.rows import Array

_LEAST_AREA = 2e-4
"""A region with a smaller share of the photo gets no polygon."""
_TOLERANCE = 1.5e-3
"""A polygon may stray from its region by this share of the photo's longer side."""


class Shape(NamedTuple):
    label: str
    points: Array
    """(2,2) corners of a box, or the (n,2) of a polygon."""


@dataclass
class Draft:
    name: str
    """The photo's path in the batch."""
    size: tuple[int, int]
    tags: list[str] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)


class Scheme(NamedTuple):
    """What a person is asked for."""

    kind: Literal["tags", "boxes", "polygons"]
    classes: Sequence[str]
    multilabel: bool = False


def _contours(mask: Array, number: int) -> list[Array]:
    """Return the outer edges of a class's regions."""
    inside = (mask == number).astype(np.uint8)
    return list(cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])


def polygons(mask: Array, classes: Sequence[str]) -> Iterator[Shape]:
    """Outline each region of a mask. A hole is outlined as background, since the smaller shape wins."""
    if classes[0] == BACKGROUND:
        mask = np.where(ndimage.binary_fill_holes(mask), mask, IGNORED)
    for number in np.intersect1d(mask, range(len(classes))).tolist():
        for contour in _contours(mask, number):
            points = cv2.approxPolyDP(contour, _TOLERANCE * max(mask.shape), True)[:, 0] + 0.5
            if len(points) > 2 and cv2.contourArea(contour) >= _LEAST_AREA * mask.size:
                yield Shape(classes[number], points)


def add_answer(draft: Draft, answer: Answer) -> None:
    if isinstance(answer, Classified):
        draft.tags += answer.decision
    elif isinstance(answer, Detected):
        corners = (np.array([[b.left, b.top], [b.right, b.bottom]]) for b in answer.boxes)
        draft.shapes += map(Shape, (box.label for box in answer.boxes), corners)
    elif isinstance(answer, Segmented):
        draft.shapes += polygons(answer.mask, list(answer.areas))
