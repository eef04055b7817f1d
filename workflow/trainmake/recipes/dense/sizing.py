"""The canvas that suits a dataset's photos and the objects in them."""

import math
from collections.abc import Sequence

import numpy as np

from trainmake.tables.index import Item
from trainmake.targets.boxes import boxes_of

FEW_PIXELS = 8
"""A box that is narrower on the canvas is hard to find."""
MANY = 0.2
"""A larger share of boxes that are too small, or too large, calls for another size."""
_STEP, _LARGEST = 32, 1024
_FITTING = 0.9
"""This share of the photos reach the canvas's longer side. The others have another shape, and shrink more."""


def rounded_up(side: float) -> int:
    return _STEP * math.ceil(side / _STEP)


def suitable_sides(items: Sequence[Item], side: int, view: int) -> tuple[int, int]:
    """Return a width and a height in the photos' shape.

    The longer is `side`, or more if a training `view` would not fit across the photos or many boxes would
    be tiny. It does not grow beyond the photos' own size.
    """
    sizes = np.array([item["size"] for item in items])
    shape = np.quantile(sizes / sizes.max(1, keepdims=True), _FITTING, axis=0)
    shape /= shape.max()
    narrow = [
        min(right - left, bottom - top) / max(item["size"])
        for item in items
        for _, left, top, right, bottom, _ in boxes_of(item)
    ]
    wanted = max(view / shape.min(), FEW_PIXELS / np.quantile(narrow or [1], MANY))
    longer = max(side, rounded_up(min(wanted, float(np.median(sizes.max(1))), _LARGEST)))
    width, height = (max(_STEP * round(longer * share / _STEP), _STEP) for share in shape.tolist())
    return width, height
