"""Giving each photo the mask that its sheet's outlines make."""

from collections.abc import Mapping, Sequence
from typing import Any

from trainmake.datasets.forms.sheet import Sheet
from trainmake.datasets.names import folded
from trainmake.decoders import outlines
from trainmake.decoders.outlines import Part
from trainmake.decoders.picture import has_shape
from trainmake.errors import examples
from trainmake.tables.index import TAUGHT, Contents, Item
from trainmake.tables.masks import BACKGROUND, IGNORED


class Outliner:
    def __init__(self, contents: Contents, classes: Mapping[Any, str]) -> None:
        """The masks' classes are the boxes', after one for the pixels that no outline covers."""
        self._contents = contents
        self._names, self._numbers = [BACKGROUND], dict[object, int]()
        for id_, name in classes.items():
            is_background = folded(name).strip("_") == BACKGROUND
            if not is_background and name not in self._names:
                self._names.append(name)
            self._numbers[id_] = 0 if is_background else self._names.index(name)
        self._dropped: list[str] = []
        self._bare: list[str] = []

    def add(self, item: Item, sheet: Sheet, frame: Sequence[float], turn: int) -> None:
        """`frame` is the size of the picture that was drawn on, and `turn` makes that upright."""
        if TAUGHT in self._contents.wanted and any(box.outline is None for box in sheet.boxes):
            return  # a teacher outlines its boxes
        shapes = [[IGNORED, part] for part in sheet.unscored if part]
        for box in sheet.boxes:
            if box.outline is None:
                self._bare.append(sheet.where(box.place))
                shapes.append([IGNORED, outlines.rectangle(*box.corners)])
                continue
            parts = [part for part in box.outline if part and _fits(part, frame)]
            lost = len(box.outline) - len(parts)
            if lost:
                self._dropped += [sheet.where(box.place)] * lost
            if parts:
                shapes.append([self._numbers[box.label], *parts])
        item["mask"] = {"shapes": shapes, "frame": [1, 1] if sheet.in_fractions else list(frame)}
        if turn > 1:
            item["mask"]["turn"] = turn

    def finish(self) -> None:
        contents = self._contents
        contents.layout["mask_classes"] = self._names
        if len(self._names) > IGNORED:
            contents.mask_doubt = f"it has {len(self._names)} classes with the background, and a mask can hold {IGNORED}. Merge some."
            del contents.layout["mask_classes"]
            for item in contents.items:
                item.pop("mask", None)
            return
        if self._dropped:
            contents.warnings.append(
                f"{len(self._dropped)} polygons have fewer than three points, or are run lengths that do not fit their photo, "
                f"and are dropped from the masks: {examples(self._dropped)}"
            )
        if self._bare:
            contents.warnings.append(
                f"{len(self._bare)} annotations have a box and no outline, so the masks leave their boxes out: {examples(self._bare)}"
            )


def _fits(part: Part, frame: Sequence[float]) -> bool:
    return isinstance(part, str) or "box" in part or has_shape(part["size"][::-1], frame)
