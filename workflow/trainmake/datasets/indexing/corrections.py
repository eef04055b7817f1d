"""Letting corrected boxes and outlines win over mask files, which are read after them and have their own classes."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from trainmake.datasets.names import places_among
from trainmake.tables.index import Contents, Item
from trainmake.tables.masks import IGNORED
from trainmake.targets.boxes import BoxTarget
from trainmake.targets.masks import MaskTarget


def _renumbered(
    rows: Sequence[Sequence[Any]], before: Sequence[str], names: list[str]
) -> list[list[Any]]:
    """Give rows that start with a place in `before` their place in `names`, which gains any class that it lacks."""
    used = [before[int(row[0])] for row in rows if row[0] != IGNORED]
    names += dict.fromkeys(
        n for n, place in zip(used, places_among(names, used, -1), strict=True) if place < 0
    )
    places = places_among(names, before, IGNORED)
    return [[n if n == IGNORED else places[int(n)], *rest] for n, *rest in rows]


@contextlib.contextmanager
def kept(corrected: Sequence[Item], contents: Contents) -> Iterator[None]:
    """Give the items back what they have now, in the classes that the dataset has after the block."""
    layout, saved = contents.layout, [item.copy() for item in corrected]
    of_boxes, of_masks = BoxTarget(layout).class_names, MaskTarget(layout).class_names
    yield
    for item, before in zip(corrected, saved, strict=True):
        if MaskTarget.has(before) and MaskTarget.is_in(layout):
            shapes = _renumbered(before["mask"]["shapes"], of_masks, layout["mask_classes"])
            item["mask"] = before["mask"] | {"shapes": shapes}
        if BoxTarget.has(before) and BoxTarget.is_in(layout):
            layout["box_classes"] = BoxTarget(layout).class_names
            item["boxes"] = _renumbered(before["boxes"], of_boxes, layout["box_classes"])
