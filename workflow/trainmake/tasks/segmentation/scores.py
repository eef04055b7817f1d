"""Intersection over union, from counts of pixels at each photo's own size."""

from typing import NamedTuple

import numpy as np

from trainmake.tables.masks import IGNORED, Mask, areas, fitted, stretched
from trainmake.tables.rows import Array, Positions

COARSE = 16
"""The side of the grid on which the baseline chooses its classes."""


def side_by_side(truth: Mask, found: Mask) -> tuple[Array, Array]:
    """Return both masks' pixels at the size of the true one."""
    return truth.pixels(), fitted(found.pixels(), truth.height, truth.width)


def _counted(truth: Mask, found: Mask) -> Array:
    wanted, given = side_by_side(truth, found)
    return np.stack(
        [areas(wanted[wanted == given]), areas(wanted), areas(given[wanted != IGNORED])]
    )


class PixelCounts(NamedTuple):
    """Each is (N,classes), and leaves out the pixels that the truth ignores."""

    right: Array
    true: Array
    found: Array

    @classmethod
    def of(cls, truth: Array, found: Array, classes: int) -> "PixelCounts":
        counts = [_counted(*pair)[:, :classes] for pair in zip(truth, found, strict=True)]
        return cls(*np.stack(counts, 1))

    def ious(self, rows: Positions | slice = slice(None)) -> Array:
        """Return each class's IoU over those photos together, or NaN for a class that they do not have."""
        right, true, found = (each[rows].sum(0) for each in self)
        return np.where(true > 0, right / np.maximum(true + found - right, 1), np.nan)

    def miou(self, rows: Positions | slice = slice(None)) -> float:
        ious = self.ious(rows)
        return 0.0 if np.isnan(ious).all() else float(np.nanmean(ious))

    def photo_mious(self) -> Array:
        """Return (N,) mean IoUs over the classes that each photo has or is said to have."""
        united = self.true + self.found - self.right
        ious = (self.right / np.maximum(united, 1)).sum(1)
        return np.where(united.any(1), ious / np.maximum(np.count_nonzero(united, 1), 1), 1)

    def pixel_accuracy(self, rows: Positions | slice = slice(None)) -> float:
        return float(self.right[rows].sum() / max(self.true[rows].sum(), 1))

    def wrong_shares(self) -> Array:
        """Return (N,) shares of each photo's pixels that are wrong."""
        return np.asarray((self.true - self.right).sum(1) / np.maximum(self.true.sum(1), 1))


def commonest(masks: list[Array], classes: int) -> Array:
    """Return the class that most of the masks have in each cell of a coarse grid."""
    cells = np.stack([stretched(each, COARSE, COARSE) for each in masks])
    return np.stack([(cells == number).sum(0) for number in range(classes)]).argmax(0)
