"""Pairing one photo's boxes with those of the truth, or of another run."""

from typing import NamedTuple

import numpy as np
import scipy
from pycocotools import mask

from trainmake.export.comparison import Comparison
from trainmake.tables import boxes, canvas
from trainmake.tables.boxes import CLASS, CORNERS, SCORE, STANDING, Standing
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.inspection.scores import only_decisions

SAME_THING = 0.5
"""Two boxes of one class show the same thing if their intersection over union reaches this."""
_SAME_BOX = 0.95
_TIED = 1e-5
_MOST_UNMATCHED = 0.05
"""Rounding can tip a pair of boxes over the limit of suppression, so a few may have no partner."""


def found_in(outputs: NamedArrays, row: int, least_score: float = 0) -> Array:
    """Return one photo's (n,6) boxes, best first, without the unused rows."""
    rows = np.column_stack([outputs[name][row] for name in ("labels", "boxes", "scores")])
    return np.asarray(rows[(rows[:, SCORE] > 0) & (rows[:, SCORE] >= least_score)])


def as_coco(rows: Array) -> Array:
    """Return (n,4) left, top, width and height."""
    corners = rows[:, CORNERS].astype(np.float64)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def overlap(found: Array, others: Array, crowds: Array | None = None) -> Array:
    """Return the (n,m) intersections over unions. With one of `crowds`, it is the found box's share inside."""
    flags = np.zeros(len(others), np.uint8) if crowds is None else crowds.astype(np.uint8)
    return np.reshape(mask.iou(as_coco(found), as_coco(others), flags), (len(found), len(others)))


def _in_class(first: Array, second: Array, overlaps: Array) -> Array:
    return np.asarray(overlaps * (first[:, None, CLASS] == second[:, CLASS]))


class Verdict(NamedTuple):
    right: Array
    """The found boxes that show a true one."""
    false: Array
    """The found boxes that show none. Those on a crowd or a difficult box are in neither list."""
    missed: Array


def judged(truth: Array, found: Array) -> Verdict:
    """Give each true box to the best found box that overlaps it enough, as COCO does."""
    truth = boxes.present(truth)
    overlaps = _in_class(found, truth, overlap(found, truth, truth[:, STANDING] == Standing.CROWD))
    is_ordinary = truth[:, STANDING] == Standing.ORDINARY
    is_excused = (overlaps[:, ~is_ordinary] >= SAME_THING).any(1)
    is_right, is_open = np.zeros(len(found), bool), is_ordinary.copy()
    for place in np.flatnonzero((overlaps >= SAME_THING).any(1)):
        row = overlaps[place] * is_open
        if row.max() >= SAME_THING:
            is_right[place], is_open[row.argmax()] = True, False
    return Verdict(found[is_right], found[~is_right & ~is_excused], truth[is_open])


def verdicts(truth: Array, outputs: NamedArrays, least_score: float = 0) -> list[Verdict]:
    """Judge each photo's boxes."""
    return [judged(rows, found_in(outputs, n, least_score)) for n, rows in enumerate(truth)]


def partners_scores(first: Array, second: Array, least_overlap: float) -> tuple[Array, Array]:
    """Pair two runs' boxes one to one. Return the score of each box's partner, or 0 if it has none."""
    overlaps = _in_class(first, second, overlap(first, second))
    worth = (overlaps >= least_overlap) * (
        overlaps + np.minimum.outer(first[:, SCORE], second[:, SCORE])
    )
    rows, columns = scipy.optimize.linear_sum_assignment(worth, maximize=True)
    is_pair = worth[rows, columns] > 0
    rows, columns = rows[is_pair], columns[is_pair]
    of_first, of_second = np.zeros(len(first)), np.zeros(len(second))
    of_first[rows], of_second[columns] = second[columns, SCORE], first[rows, SCORE]
    return of_first, of_second


class BoxComparison(Comparison):
    """Compares runs by matching their boxes, since rounding reorders those with nearly equal scores."""

    def __init__(self, size: canvas.Size = 1) -> None:
        """`size` gives the shape of the network's canvas."""
        self._sides = canvas.sides(size)

    def comparable(self, inputs: NamedArrays, outputs: NamedArrays) -> NamedArrays:
        """Return the boxes in fractions of the canvas's longer side, whether a photo or its canvas was given."""
        (given,) = inputs.values()
        height, width = given.shape[1:3] if given.dtype == np.uint8 else given.shape[2:]
        longest = max(self._sides) * max(width / self._sides[0], height / self._sides[1])
        return outputs | {"boxes": outputs["boxes"] / np.float32(longest)}

    def paired(self, wanted: NamedArrays, found: NamedArrays) -> tuple[NamedArrays, NamedArrays]:
        """Return each photo's scores by rank. Where the boxes lie is judged by `mismatch`, or by the mAP."""
        return {"scores": wanted["scores"]}, {"scores": found["scores"]}

    def mismatch(
        self, wanted: NamedArrays, found: NamedArrays, tolerance: float, ever: NamedArrays
    ) -> str | None:
        if not all(np.isfinite(each).all() for each in found.values()):
            return "gives boxes that are not finite"
        counted = unmatched = 0
        for row in range(len(wanted["scores"])):
            runs = found_in(wanted, row), found_in(found, row)
            for run, partners in zip(runs, partners_scores(*runs, _SAME_BOX), strict=True):
                # Among equal scores, as on a plain background, each runtime may keep other boxes.
                is_decided = (np.abs(run[:, None, SCORE] - run[:, SCORE]) < _TIED).sum(1) == 1
                counted += int(is_decided.sum())
                unmatched += int(
                    (is_decided & (np.abs(run[:, SCORE] - partners) > tolerance)).sum()
                )
        if unmatched <= 2 * round(_MOST_UNMATCHED * counted / 2):
            return super().mismatch(only_decisions(wanted), found, tolerance, ever)
        return f"differs from PyTorch: {unmatched} of the {counted} boxes of the two have no match in the other"
