"""Placing each sheet's boxes on its upright photo, which may have been turned or resized since."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainmake.datasets import media
from trainmake.datasets.boxes import conventions
from trainmake.datasets.boxes.outlining import Outliner
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import Sheet, has_area
from trainmake.datasets.orientation import Orientations, Way
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Undecodable, has_shape
from trainmake.tables.index import Contents, Item, file_of
from trainmake.tables.rows import Array

Size = tuple[float, float]
_SLACK = 1.5
"""The pixels by which a box may overshoot unremarked. Tools differ in whether they count from 0 or 1."""
_OVERSHOOT = 1.05
"""A box that reaches past this share of a side does not fit a picture of that size."""
_REMARKS = {
    "clipped": "boxes reach outside their photos, and are clipped",
    "repeated": "boxes are there twice, and count once",
    "scaled": "photos are not of their recorded size, but have its shape, so their boxes are scaled with them",
    "other size": "photos are not of their recorded size, so their boxes are taken to be in the photos' own pixels",
}


class _Frame(NamedTuple):
    """The picture that boxes were drawn on."""

    size: Size
    turn: int
    """The EXIF orientation that makes it upright."""


class _Photo(NamedTuple):
    item: Item
    sheet: Sheet | None
    width: int
    height: int
    turn: int
    """Its EXIF orientation. `width` and `height` are as stored."""

    def sizes(self) -> dict[Way, Size]:
        """Return the size of the upright picture, and of the stored one if that is another."""
        stored = self.width, self.height
        upright = stored[::-1] if imagefile.is_sideways(self.turn) else stored
        return {"upright": upright, "stored": stored} if self.turn > 1 else {"upright": upright}

    def fits(self, size: Size) -> bool:
        if self.sheet is None or self.sheet.in_fractions:
            return True
        right, bottom = (side * _OVERSHOOT + _SLACK for side in size)
        return all(box.corners[2] <= right and box.corners[3] <= bottom for box in self.sheet.boxes)

    def possible_sizes(self) -> list[Size]:
        """Return each width and height that its sheet's numbers may refer to."""
        if self.sheet is None or self.sheet.in_fractions:
            return [(1, 1)]
        return [*self.sizes().values(), *filter(None, [self.sheet.size])]

    def fitting(self, sizes: Mapping[Way, Size]) -> list[Way]:
        return [way for way, size in sizes.items() if self.fits(size)]


def place(
    contents: Contents,
    sheets: Sequence[Sheet | None],
    files: DatasetFiles,
    settings: BoxSettings,
    classes: Mapping[Any, str],
) -> None:
    """Give each item its `size`, and if it has a sheet its `boxes` and perhaps its `mask`. `classes` has their names by id."""
    boxes = [box for sheet in sheets if sheet and not sheet.in_fractions for box in sheet.boxes]
    if 2 * sum(0 < max(box.corners) <= 1 for box in boxes) > len(boxes):
        contents.question_shapes(
            "most of its boxes lie between 0 and 1, so they seem to be fractions, and this form takes pixels. Export them again."
        )
    photos = []
    for item, sheet in zip(contents.items, sheets, strict=True):
        if item["sha256"]:
            # The caches will report a file that is no picture as skipped.
            with contextlib.suppress(Undecodable):
                photos.append(_Photo(item, sheet, *media.header(item, files)))
    if not settings.box_format:
        framed = [(photo.sheet, photo.possible_sizes()) for photo in photos if photo.sheet]
        contents.box_doubt = contents.box_doubt or conventions.doubt(framed)
    fits = (photo.fitting(photo.sizes()) for photo in photos if photo.turn > 1)
    orientations = Orientations(contents, settings.drawn_on, fits)
    placer = _Placer(contents, settings, orientations, classes)
    has_outlines = any(any(box.outline or ()) for sheet in sheets if sheet for box in sheet.boxes)
    outliner = Outliner(contents, classes) if has_outlines else None
    for photo in photos:
        frame = placer.place(photo)
        if outliner and photo.sheet:
            outliner.add(photo.item, photo.sheet, frame.size, frame.turn)
    if outliner:
        outliner.finish()
    contents.layout["has_boxes"] = True
    orientations.warn("boxes")
    for key, names in placer.remarks.items():
        contents.warn_of(names, _REMARKS[key])
    contents.warn_of(
        contents.unusable_boxes, "boxes cannot be used, and their photos are kept without them"
    )


class _Placer:
    def __init__(
        self,
        contents: Contents,
        settings: BoxSettings,
        orientations: Orientations,
        classes: Mapping[Any, str],
    ) -> None:
        self._contents, self._drawn_on = contents, settings.drawn_on
        self._orientations = orientations
        self._numbers = {id_: number for number, id_ in enumerate(classes)}
        self.remarks: dict[str, list[str]] = defaultdict(list)

    def place(self, photo: _Photo) -> _Frame:
        """Return the picture that the photo's annotations were drawn on."""
        item, sheet, frame = photo.item, photo.sheet, _Frame(photo.sizes()["upright"], 1)
        item["size"] = list(map(int, frame.size))
        if sheet is None:
            return frame
        item["boxes"] = []
        if sheet.is_upright and self._drawn_on == "auto":
            frame = _Frame(sheet.size or frame.size, 1)
        elif sheet.boxes or any(sheet.unscored):
            frame = self._frame(photo, sheet.size)
        if sheet.boxes:
            corners = np.array([box.corners for box in sheet.boxes])
            corners = corners if sheet.in_fractions else corners / np.tile(frame.size, 2)
            corners = imagefile.upright_corners(corners, frame.turn)
            self._keep(item, sheet, corners * np.tile(item["size"], 2))
        self._contents.unusable_boxes += sheet.unusable
        return frame

    def _frame(self, photo: _Photo, recorded: Size | None) -> _Frame:
        """Choose the upright or the stored picture: by its boxes' fit, the other photos', or the recorded size."""
        sizes = both = photo.sizes()
        if self._drawn_on in both:
            sizes = {way: size for way, size in both.items() if way == self._drawn_on}
        shaped = {way: recorded for way in sizes if recorded and has_shape(sizes[way], recorded)}
        # A turned photo's recorded size may be of either picture.
        if recorded and not any(math.dist(recorded, size) < _SLACK for size in both.values()):
            is_scaled = bool(shaped) and photo.fits(recorded)
            self.remarks["scaled" if is_scaled else "other size"].append(file_of(photo.item))
            sizes = shaped if is_scaled else sizes
        way = self._orientations.choose(photo.item, photo.fitting(sizes) or [*sizes], shaped)
        return _Frame(sizes[way], photo.turn if way == "stored" else 1)

    def _keep(self, item: Item, sheet: Sheet, corners: Array) -> None:
        """Keep the boxes that show some of the photo. `corners` are in its upright pixels."""
        clipped = corners.clip(0, np.tile(item["size"], 2)).round(2)
        overshoots = np.abs(clipped - corners).max(1) > _SLACK
        seen: set[tuple[float, ...]] = set()
        for box, inside, is_cut in zip(sheet.boxes, clipped.tolist(), overshoots, strict=True):
            row = [self._numbers[box.label], *inside, int(box.standing)]
            if tuple(row) in seen:
                self.remarks["repeated"].append(sheet.where(box.place))
            elif has_area(inside):
                seen.add(tuple(row))
                item["boxes"].append(row)
                if is_cut:
                    self.remarks["clipped"].append(sheet.where(box.place))
            else:
                is_outside = is_cut and has_area(box.corners)
                sheet.reject(
                    box.place, "it lies outside the photo" if is_outside else "it has no area"
                )
