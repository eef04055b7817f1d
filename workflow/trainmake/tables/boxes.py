"""Boxes as arrays. A row is a class's number, left, top, right, bottom, and a standing or a score.

Corners are fractions of the photo's longer side, so they hold for the photo at any scale, and for a
square that has the photo in its top left corner. A row whose class is negative is only padding.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from trainmake.tables.rows import Array

CLASS, CORNERS, STANDING = 0, slice(1, 5), 5
SCORE = STANDING
"""A model's box has its score where a true box has its standing."""
PADDING = -1
LEAST_SCORE = 0.02
"""No model gives a box that scores less."""


LEAST_SHOWN = 0.8
"""A box with less of its area in a view or a tile is neither to be found nor a false alarm.

Otherwise those edges would teach that slivers count, whatever the labels say of a photo's own edges.
"""
ENOUGH_OF_A_VIEW = 0.25
"""A box that covers this share of a view or a tile counts however it is cut, since none may hold it whole."""


class Standing(IntEnum):
    ORDINARY = 0
    DIFFICULT = 1
    """An object that a model may find or miss, at no cost."""
    CROWD = 2
    """A region of many objects, in which no box counts."""


def ragged(photos: Sequence[Array]) -> Array:
    """Return (N,) arrays, one for each photo, so that a crowded photo pads no other."""
    return np.fromiter(photos, object, len(photos))


def present(rows: Array) -> Array:
    return np.asarray(rows[rows[:, CLASS] >= 0])


def ordinary(rows: Array) -> Array:
    """Return those of a photo's true boxes that a model must find."""
    return np.asarray(rows[(rows[:, CLASS] >= 0) & (rows[:, STANDING] == Standing.ORDINARY)])


def sides(rows: Array) -> Array:
    """Return each box's size, as the side of a square of its area."""
    return np.sqrt((rows[:, 3:5] - rows[:, 1:3]).prod(1))
