"""Placing each sheet's boxes on its upright photo, which may have been turned or resized since."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trainmake.datasets.boxes.settings import BoxSettings
from trainmake.datasets.boxes.sheet import Sheet
from trainmake.datasets.files import DatasetFiles
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Undecodable
from trainmake.errors import examples
from trainmake.tables.index import Contents, Item, file_of
from trainmake.tables.rows import Array

Size = tuple[float, float]
_SLACK = 1.5
"""The pixels by which a box may overshoot unremarked. Tools differ in whether they count from 0 or 1."""
_OVERSHOOT = 1.05
"""A box that reaches past this share of a side does not fit a picture of that size."""
_REMARKS = {
    "clipped": "boxes reach outside their photos, and are clipped",
    "stored": "photos with an EXIF orientation had their boxes drawn on the stored pixels, so those are turned with them",
    "guessed": "photos have an EXIF orientation, and nothing shows which way up their boxes were drawn. They are taken as "
    "upright. Look at the picture that `trainmake check` draws, and set `drawn_on` to `upright` or `stored`",
    "scaled": "photos are not of their recorded size, but have its shape, so their boxes are scaled with them",
    "other size": "photos are not of their recorded size, so their boxes are taken to be in the photos' own pixels",
}


class _Frame(NamedTuple):
    """The picture that boxes were drawn on."""

    size: Size
    is_stored: bool


def place(
    contents: Contents,
    sheets: Sequence[Sheet | None],
    files: DatasetFiles,
    settings: BoxSettings,
) -> None:
    """Give each item its `size`, and its `boxes` if it has a sheet. The layout must have its classes."""
    placer = _Placer(contents, settings)
    for item, sheet in zip(contents.items, sheets, strict=True):
        if item["sha256"] is None:
            continue
        try:
            with files.opened(file_of(item)) as path:
                header = imagefile.header(path)
        except Undecodable:
            continue  # the caches will report it as skipped
        placer.place(item, sheet, *header)
    contents.layout["has_boxes"] = True
    for key, names in placer.remarks.items():
        contents.warnings.append(f"{len(names)} {_REMARKS[key]}: {examples(names)}")
    if unusable := contents.unusable_boxes:
        contents.warnings.append(
            f"{len(unusable)} boxes cannot be used, and their photos are kept without them: {examples(unusable)}"
        )


class _Placer:
    def __init__(self, contents: Contents, settings: BoxSettings) -> None:
        self._contents, self._drawn_on = contents, settings.drawn_on
        classes = contents.layout["classes"]
        self._numbers: Mapping[object, int] = {c["id"]: n for n, c in enumerate(classes)}
        self.remarks: dict[str, list[str]] = defaultdict(list)

    def place(self, item: Item, sheet: Sheet | None, width: int, height: int, turn: int) -> None:
        upright = [height, width] if imagefile.is_sideways(turn) else [width, height]
        item["size"] = upright
        if sheet is None:
            return
        item["boxes"] = []
        if sheet.boxes:
            corners = np.array([box.corners for box in sheet.boxes])
            frames = [_Frame((upright[0], upright[1]), False), _Frame((width, height), True)]
            frame = self._frame(item, sheet, corners, frames if turn > 1 else frames[:1])
            corners = corners if sheet.in_fractions else corners / np.tile(frame.size, 2)
            corners = imagefile.upright_corners(corners, turn if frame.is_stored else 1)
            self._keep(item, sheet, corners * np.tile(upright, 2))
        self._contents.unusable_boxes += sheet.unusable

    def _frame(self, item: Item, sheet: Sheet, corners: Array, frames: list[_Frame]) -> _Frame:
        """Choose among the upright and the stored picture, by where the boxes fit and the recorded size."""
        reach, recorded = corners[:, 2:].max(0), sheet.size

        def holds(size: Size) -> bool:
            return bool((reach <= np.multiply(size, _OVERSHOOT) + _SLACK).all())

        # A turned photo's recorded size may be of either picture.
        sizes = [frame.size for frame in frames]
        if len(frames) > 1 and self._drawn_on != "auto":
            frames = [frames[self._drawn_on == "stored"]]
        if recorded and not any(np.allclose(recorded, size, atol=1) for size in sizes):
            scaled = [f._replace(size=recorded) for f in frames if _has_shape(f.size, recorded)]
            is_scaled = bool(scaled) and holds(recorded)
            self.remarks["scaled" if is_scaled else "other size"].append(file_of(item))
            frames = scaled if is_scaled else frames
        if len(frames) == 1:
            return frames[0]
        frames = [each for each in frames if holds(each.size)] or frames
        frames = [each for each in frames if recorded and _has_shape(each.size, recorded)] or frames
        if len(frames) > 1:
            self.remarks["guessed"].append(file_of(item))
            self._contents.worth_a_look.append(item["id"])
        elif frames[0].is_stored:
            self.remarks["stored"].append(file_of(item))
        return frames[0]

    def _keep(self, item: Item, sheet: Sheet, corners: Array) -> None:
        """Keep the boxes that show some of the photo. `corners` are in its upright pixels."""
        clipped = corners.clip(0, np.tile(item["size"], 2)).round(2)
        overshoots = np.abs(clipped - corners).max(1) > _SLACK
        for box, inside, is_cut in zip(sheet.boxes, clipped.tolist(), overshoots, strict=True):
            if _has_area(inside):
                item["boxes"].append([self._numbers[box.label], *inside, int(box.standing)])
                if is_cut:
                    self.remarks["clipped"].append(sheet.where(box.place))
            else:
                is_outside = is_cut and _has_area(box.corners)
                sheet.reject(
                    box.place, "it lies outside the photo" if is_outside else "it has no area"
                )


def _has_area(corners: Sequence[float]) -> bool:
    left, top, right, bottom = corners
    return right > left and bottom > top


def _has_shape(size: Size, other: Size) -> bool:
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=0.02)
