"""What `trainmake check` shows of a dataset's masks."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from trainmake.cli.tables import print_table
from trainmake.compute.pool import ordered_map
from trainmake.decoders import masks
from trainmake.decoders.maskfile import spelt
from trainmake.drawing import sheets
from trainmake.drawing.masks import on_square
from trainmake.errors import examples
from trainmake.tables.index import SPLITS, Contents, Item
from trainmake.tables.masks import IGNORED, areas
from trainmake.tables.rows import Array

_COUNTED = 500
"""The most masks of a split whose pixels are counted."""
_NO_CLASS = "(ignored)"


def shares(contents: Contents, root: Path, threads: int) -> dict[str, dict[str, float]]:
    """Return each class's share of the pixels in each split, and print them."""
    names = dict(enumerate(contents.layout["mask_classes"])) | {IGNORED: _NO_CLASS}
    found, is_sample = {name: dict[str, float]() for name in names.values()}, False
    for split in SPLITS:
        if items := [i for i in contents.items if i["split"] == split and "mask" in i]:
            sample = [items[place] for place in sheets.spread(len(items), _COUNTED)]
            is_sample |= len(sample) < len(items)
            counts = np.sum(
                list(map(areas, ordered_map(partial(masks.read, root), sample, threads))), 0
            )
            for number, name in names.items():
                found[name][split] = float(counts[number] / counts.sum())
    if not any(found[_NO_CLASS].values()):
        del found[_NO_CLASS], names[IGNORED]
    values, splits = _values(contents), list(next(iter(found.values())))
    rows = [
        [
            name,
            *(f"{share:.2%}" for share in found[name].values()),
            examples(map(spelt, sorted(values[number]))),
        ]
        for number, name in names.items()
    ]
    print_table(["pixels of", *splits, "value" * any(values.values())], rows)
    if is_sample:
        print(f"Those shares are from up to {_COUNTED} masks of each split.")
    return found


def _values(contents: Contents) -> dict[int, set[int]]:
    """Return the values that stand for each class in the masks' files."""
    values = defaultdict(set)
    for item in contents.items:
        for value, number in item.get("mask", {}).get("values", ()):
            values[number].add(value)
    return values


def drawn(contents: Contents, root: Path, item: Item, square: Array) -> Array:
    """Draw the item's mask on its photo, which lies in the top left corner of `square`."""
    return on_square(square, masks.read(root, item), contents.layout["mask_classes"])
