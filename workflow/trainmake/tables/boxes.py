"""Boxes as arrays. A row is a class's number, left, top, right, bottom, and a standing or a score.

Corners are fractions of the photo's longer side, so they hold for the photo at any scale, and for a
square that has the photo in its top left corner. A row whose class is negative is only padding.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from trainmake.tables.rows import Array, Positions

CLASS, CORNERS, STANDING = 0, slice(1, 5), 5
SCORE = STANDING
"""A model's box has its score where a true box has its standing."""
PADDING = -1


class Standing(IntEnum):
    ORDINARY = 0
    DIFFICULT = 1
    """An object that a model may find or miss, at no cost."""
    CROWD = 2
    """A region of many objects, in which no box counts."""


def of_record(record: Mapping[str, Any]) -> Array:
    """Return the (n,6) boxes of an index's item or a cache's record."""
    rows = np.array(record.get("boxes", ()), np.float32).reshape(-1, 6)
    rows[:, CORNERS] /= max(record.get("size", [1]))
    return rows


class Padded:
    """The records' boxes as an (N,M,6) column, which is made only for the rows requested."""

    dtype = np.dtype(np.float32)

    def __init__(self, records: Sequence[Mapping[str, Any]]) -> None:
        self._records = records
        most = max((len(record.get("boxes", ())) for record in records), default=0)
        self.shape: tuple[int, ...] = (len(records), max(most, 1), 6)

    def __getitem__(self, rows: Positions) -> Array:
        padded = np.zeros((len(rows), *self.shape[1:]), self.dtype)
        padded[..., CLASS] = PADDING
        for target, row in zip(padded, rows, strict=True):
            boxes = of_record(self._records[row])
            target[: len(boxes)] = boxes
        return padded


def present(rows: Array) -> Array:
    return np.asarray(rows[rows[:, CLASS] >= 0])


def ordinary(rows: Array) -> Array:
    """Return those of a photo's true boxes that a model must find."""
    return np.asarray(rows[(rows[:, CLASS] >= 0) & (rows[:, STANDING] == Standing.ORDINARY)])


def sides(rows: Array) -> Array:
    """Return each box's size, as the side of a square of its area."""
    return np.sqrt((rows[:, 3:5] - rows[:, 1:3]).prod(1))
