"""A class for each pixel of each photo. `tables/masks.py` describes masks as arrays."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from trainmake.artifact.digest import value_hash
from trainmake.compute.pool import ordered_map
from trainmake.errors import examples
from trainmake.tables.index import SPLITS, Contents, Item
from trainmake.tables.masks import BACKGROUND, IGNORED, areas
from trainmake.tables.rows import Array, Rows
from trainmake.targets.base import Findings, Record, Target, TextTable, count_of_empty, extents

_MOST_COUNTED = 500
"""The most masks of a split whose pixels are counted."""
_NO_CLASS = "(ignored)"


class MaskTarget(Target):
    """An item's `mask` says where its pixels are, and the layout's `mask_classes` names them.

    It is a `file` with its `sha256` and the class of each of its `values`, or `shapes` in a `frame`, and
    either may need a `turn`. Several files of one photo are under `parts`. A photo that was put together from its tiles has those under `tiles`.
    """

    key = "mask"
    layout_keys = ("mask_classes",)
    is_in_rows = False
    drawn_as = "masks"

    @property
    def class_names(self) -> list[str]:
        return list(self.layout.get("mask_classes", ()))

    def canonical(self, record: Record) -> str:
        """Return a hash of where the pixels come from. Only the mask cache has the pixels themselves."""
        mask = record[self.key]
        parts = [
            {k: v for k, v in each.items() if k != "file"} for each in mask.get("parts", [mask])
        ]
        return value_hash([parts if "parts" in mask else parts[0], record["size"]])

    def shows_something(self, record: Record) -> bool:
        parts = record[self.key].get("parts", [record[self.key]])
        numbers = {number for part in parts for _, number in part.get("values", ())}
        numbers |= {shape[0] for part in parts for shape in part.get("shapes", ())}
        return any(n != IGNORED and self.class_names[n] != BACKGROUND for n in numbers)

    def columns(self, records: Sequence[Record]) -> dict[str, Rows]:
        return {"extent": extents(records)}

    def inspect(self, contents: Contents, root: Path, threads: int) -> Findings:
        from trainmake.decoders import masks
        from trainmake.decoders.maskfile import format_value
        from trainmake.drawing.sheets import spread

        names = dict(enumerate(self.class_names)) | {IGNORED: _NO_CLASS}
        shares: dict[str, dict[str, float]] = {name: {} for name in names.values()}
        masked = list(filter(self.has, contents.items))
        by_split = {split: [item for item in masked if item["split"] == split] for split in SPLITS}
        by_split = {split: items for split, items in by_split.items() if items}
        for split, items in by_split.items():
            sample = [items[place] for place in spread(len(items), _MOST_COUNTED)]
            pixels = ordered_map(partial(masks.read, root), sample, threads)
            counts = np.sum(list(map(areas, pixels)), 0)
            for number, name in names.items():
                shares[name][split] = float(counts[number] / counts.sum())
        if not any(shares[_NO_CLASS].values()):
            del shares[_NO_CLASS], names[IGNORED]

        values = _file_values(masked)
        rows = [
            [
                name,
                *(f"{share:.2%}" for share in shares[name].values()),
                examples(map(format_value, sorted(values[number]))),
            ]
            for number, name in names.items()
        ]
        is_sample = any(len(items) > _MOST_COUNTED for items in by_split.values())
        empty = sum(not self.shows_something(item) for item in masked)
        footnotes = [
            f"Those shares are from up to {_MOST_COUNTED} masks of each split." * is_sample,
            count_of_empty(empty, len(masked), "class but the background"),
        ]
        header = ["pixels of", *by_split, "value" if any(values.values()) else ""]
        table = TextTable(header, rows, " ".join(filter(None, footnotes)))
        return Findings([table], {"pixel_shares": shares, "n_empty": empty})

    def draw(self, square: Array, item: Item, root: Path) -> Array:
        from trainmake.decoders import masks
        from trainmake.drawing.masks import on_canvas

        return on_canvas(square, masks.read(root, item), self.class_names)


def _file_values(items: Sequence[Item]) -> dict[int, set[int]]:
    """Return the values that stand for each class in the masks' files."""
    values = defaultdict(set)
    for item in items:
        for value, number in item["mask"].get("values", ()):
            values[number].add(value)
    return values
