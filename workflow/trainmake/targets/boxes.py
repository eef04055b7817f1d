"""Boxes around the things in each photo. `tables/boxes.py` describes them as arrays."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from trainmake.tables import boxes
from trainmake.tables.boxes import CLASS, CORNERS, PADDING
from trainmake.tables.index import SPLITS, Contents, Item
from trainmake.tables.rows import Array, Positions, Rows
from trainmake.targets.base import Findings, Record, Target, TextTable, count_of_empty, extents
from trainmake.targets.classes import ClassTarget

_SIZES = {"small": 0.05, "medium": 0.15, "large": np.inf}
"""The greatest side of each size of box, as a share of the photo's longer side. They are COCO's at 640 px."""
_MOST_LISTED = 50


def boxes_of(record: Record) -> list[list[float]]:
    """Return a record's boxes as the index holds them."""
    return list(record.get(BoxTarget.key, ()))


def box_array(record: Record) -> Array:
    """Return a record's (n,6) boxes, in fractions of the photo's longer side."""
    # Sorted, since the order in which a file lists a photo's boxes must not change a model.
    rows = np.array(sorted(boxes_of(record)), np.float32).reshape(-1, 6)
    rows[:, CORNERS] /= max(record.get("size", [1]))
    return rows


class PaddedBoxes:
    """The records' boxes as an (N,M,6) column, which is made only for the rows requested."""

    dtype = np.dtype(np.float32)

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        most = max((len(boxes_of(record)) for record in records), default=0)
        self.shape: tuple[int, ...] = (len(records), max(most, 1), 6)

    def __getitem__(self, rows: Positions) -> Array:
        padded = np.zeros((len(rows), *self.shape[1:]), self.dtype)
        padded[..., CLASS] = PADDING
        for target, row in zip(padded, rows, strict=True):
            found = box_array(self._records[row])
            target[: len(found)] = found
        return padded


class BoxTarget(Target):
    """Each of an item's `boxes` is its class's place, left, top, right, bottom and a `Standing`.

    The classes are the layout's `classes`, or its `box_classes` if the photos have other labels than their boxes.
    The corners are pixels of the upright photo, whose width and height are the item's `size`.
    """

    key = "boxes"
    layout_keys = ("has_boxes", "box_classes")
    drawn_as = "boxes"
    facts_if_absent = {"unusable_boxes": [], "n_empty": 0}

    @cached_property
    def class_names(self) -> list[str]:
        return list(self.layout.get("box_classes") or ClassTarget(self.layout).class_names)

    def canonical(self, record: Record) -> object:
        named = (
            [self.class_names[int(number)], *map(float, rest)] for number, *rest in boxes_of(record)
        )
        return [sorted(named), record.get("size")]

    def columns(self, records: Sequence[Record]) -> dict[str, Rows]:
        return {"boxes": PaddedBoxes(records), "extent": extents(records)}

    def shows_something(self, record: Record) -> bool:
        return bool(boxes_of(record))

    def inspect(self, contents: Contents, root: Path, threads: int) -> Findings:
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        for item in contents.items:
            rows = box_array(item)
            sizes = np.searchsorted(list(_SIZES.values()), boxes.sides(rows))
            for (number, *_, standing), size in zip(rows.astype(int).tolist(), sizes, strict=True):
                counts[number].update(
                    ["not scored"] if standing else [item["split"], list(_SIZES)[size]]
                )
        keys = [*SPLITS, *_SIZES, "not scored"]
        keys = [key for key in keys if key in _SIZES or any(each[key] for each in counts.values())]
        by_class = [
            [name, *(str(counts[number][key]) for key in keys)]
            for number, name in enumerate(self.class_names)
        ]
        unusable = contents.unusable_boxes
        more = len(unusable) - _MOST_LISTED
        known = list(filter(self.has, contents.items))
        empty = sum(not self.shows_something(item) for item in known)
        tables = [
            TextTable(["boxes of", *keys], by_class, count_of_empty(empty, len(known), "box")),
            TextTable(
                ["unusable boxes"],
                [[line] for line in unusable[:_MOST_LISTED]],
                f"There are {more} more. The index's unusable_boxes.txt lists all."
                if more > 0
                else None,
            ),
        ]
        return Findings(tables, {"unusable_boxes": unusable, "n_empty": empty})

    def draw(self, square: Array, item: Item, root: Path) -> Array:
        from trainmake.drawing.boxes import class_marks, drawn

        return drawn(square, class_marks(self.class_names, box_array(item)))
