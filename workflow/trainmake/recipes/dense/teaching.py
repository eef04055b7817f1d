"""A teacher's stored outputs as targets, for the photos that have none of their own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trainmake.datasets.names import places_among
from trainmake.errors import UserError, examples
from trainmake.tables import canvas, masks
from trainmake.tables.boxes import CLASS, CORNERS, SCORE, Standing
from trainmake.tables.index import TAUGHT
from trainmake.tables.masks import IGNORED
from trainmake.tables.rows import Array, Positions, Table
from trainmake.targets.boxes import BoxTarget, boxes_of

_DOUBTFUL = 0.5
"""A teacher's box under its threshold, but over this share of it, is taught neither way."""
_ROWS_A_READ = 1024


def numbers_among(taught: Sequence[str], own: Sequence[str], used: Iterable[int]) -> list[int]:
    """Return the teacher's number for each of a dataset's classes. Raise if it lacks one that is `used`."""
    numbers = places_among(taught, own, IGNORED + len(taught))
    lacking = [own[each] for each in sorted(set(used)) if numbers[each] >= len(taught)]
    if lacking:
        raise UserError(
            f"the dataset has {examples(lacking)}, and its teacher gives only {examples(taught, 8)}, so the unlabelled photos "
            f"would teach that there is no {lacking[0]}. Add it to the teacher's `classes`, as in "
            f"`{{{lacking[0]}: {taught[-1]}}}` if the teacher calls it so, or remove `teacher`."
        )
    return numbers


def _as_true_boxes(found: Array, threshold: float, longest: int) -> list[list[float]]:
    """Turn a teacher's (K,6) boxes into an item's."""
    found = found[found[:, SCORE] > _DOUBTFUL * threshold].astype(np.float64)
    corners = (found[:, CORNERS] * longest).round(2)
    standing = np.where(found[:, SCORE] < threshold, Standing.DIFFICULT, Standing.ORDINARY)
    rows = np.column_stack([found[:, CLASS], corners, standing])
    return list(rows[(corners[:, 2:] > corners[:, :2]).all(1)].tolist())


def with_boxes(
    table: Table, own: Sequence[str], taught: Sequence[str], threshold: float
) -> list[dict[str, Any]]:
    """Return the table's records, each with boxes of the `taught` classes: its own, or else its `outputs`."""
    used = (int(box[CLASS]) for record in table.records for box in boxes_of(record))
    numbers, records = numbers_among(taught, own, used), []
    for start in range(0, len(table), _ROWS_A_READ):
        some = table.only("outputs").subset(range(len(table))[start : start + _ROWS_A_READ])
        for record, found in zip(some.records, some.column("outputs"), strict=True):
            if BoxTarget.has(record):
                rows = [[numbers[int(number)], *rest] for number, *rest in boxes_of(record)]
                records.append(record | {BoxTarget.key: rows})
            else:
                rows = _as_true_boxes(found, threshold, max(record["size"]))
                records.append(record | {BoxTarget.key: rows, TAUGHT: True})
    return records


class TaughtMasks:
    """A table's `masks` column in the teacher's classes, with its `outputs` for the rows that are taught."""

    dtype = np.dtype(np.uint8)

    def __init__(self, table: Table, numbers: Array, size: canvas.Size) -> None:
        """`numbers` has the teacher's value for each of the 256 in a true mask."""
        self._table, self._numbers, self._size = table, numbers, size
        self.shape: tuple[int, ...] = (len(table), *canvas.sides(size)[::-1])

    def __getitem__(self, rows: Positions) -> Array:
        return np.array([self._row(row) for row in rows], self.dtype).reshape(-1, *self.shape[1:])

    def _row(self, row: int) -> Array:
        record = self._table.records[row]
        if TAUGHT not in record:
            return np.asarray(self._numbers[self._table.only("masks").take([row])["masks"][0]])
        (stored,) = self._table.only("outputs").take([row])["outputs"]
        return masks.on_canvas(taught_mask(stored, record, self._size), self._size)


def taught_mask(stored: Array, record: Mapping[str, Any], size: canvas.Size) -> Array:
    """Cut a teacher's canvas to its photo, at the scale at which that fits a canvas of `size`."""
    width, height = canvas.fitted_sides(size, record["size"])
    return masks.fitted(stored.astype(np.uint8), height, width)
