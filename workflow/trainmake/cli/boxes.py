"""What `trainmake check` shows of a dataset's boxes."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from trainmake.cli.tables import print_table
from trainmake.drawing import boxes as drawing
from trainmake.tables import boxes
from trainmake.tables.index import SPLITS, Contents, Item
from trainmake.tables.rows import Array

_SIZES = {"small": 0.05, "medium": 0.15, "large": np.inf}
"""The greatest side of each size of box, as a share of the photo's longer side. They are COCO's at 640 px."""
_LISTED = 50


def print_counts(contents: Contents) -> None:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for item in contents.items:
        rows = boxes.of_record(item)
        sizes = np.searchsorted(list(_SIZES.values()), boxes.sides(rows))
        for (number, *_, standing), size in zip(rows.astype(int).tolist(), sizes, strict=True):
            counts[number].update(
                ["not scored"] if standing else [item["split"], list(_SIZES)[size]]
            )
    keys = [*SPLITS, *_SIZES, "not scored"]
    keys = [key for key in keys if key in _SIZES or any(each[key] for each in counts.values())]
    classes = enumerate(contents.layout["classes"])
    lines = [
        [each["name"], *(str(counts[number][key]) for key in keys)] for number, each in classes
    ]
    print_table(["boxes of", *keys], lines)
    print_table(["unusable boxes"], [[line] for line in contents.unusable_boxes[:_LISTED]])
    if (more := len(contents.unusable_boxes) - _LISTED) > 0:
        print(f"There are {more} more. The index's unusable_boxes.txt lists all.")


def drawn(contents: Contents, root: Path, item: Item, square: Array) -> Array:
    names = [each["name"] for each in contents.layout["classes"]]
    return drawing.drawn(square, drawing.class_marks(names, boxes.of_record(item)))
