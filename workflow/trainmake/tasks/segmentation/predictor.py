"""`trainmake predict` for a segmenter: masks, overlays and a table of areas."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from trainmake import console
from trainmake.answers import Segmented
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Picture
from trainmake.drawing import masks as drawing
from trainmake.drawing import sheets
from trainmake.export.loading import Exported
from trainmake.tables import masks, spreadsheet
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.predictor import Predictor, Request, Row


def spelt_shares(names: Sequence[str], areas: Array) -> list[str]:
    """Name the classes that have any of the pixels, the largest first."""
    order = np.argsort(-areas[: len(names)], kind="stable")
    return [f"{names[n]} {areas[n] / areas.sum():.1%}" for n in order if areas[n]]


class MaskPredictor(Predictor):
    def __init__(self, exported: Exported, request: Request) -> None:
        super().__init__(exported, request)
        self._classes: list[str] = self.about["classes"]
        self._areas: list[list[object]] = []

    def picture(self, path: Path) -> Picture:
        return imagefile.read(path.read_bytes(), None, self.background)

    def picture_row(self, picture: Picture) -> Row:
        if max(size := (picture.width, picture.height)) > self.about.get("tile", max(size)):
            return Row({}, size, picture)
        return super().picture_row(picture)

    def answer(self, row: Row, origin: object) -> Segmented:
        if (picture := row.uncut) is None:
            return cast(Segmented, super().answer(row, origin))
        mask, right_end, bottom_end = np.empty((picture.height, picture.width), np.uint8), 0, 0
        for window in masks.tiles(picture.width, picture.height, self.about["tile"]):
            left, top, right, bottom = window
            if not left:  # tiles meet in the middle of their overlap, where both have some context
                right_end, below, bottom_end = 0, (bottom_end - top) // 2, bottom
            beside, right_end = (right_end - left) // 2, right
            tile = self.answer(self.picture_row(picture.part(window)), origin).mask
            mask[top + below : bottom, left + beside : right] = tile[below:, beside:]
        return self.understood({"mask": mask}, row)

    def understood(self, outputs: NamedArrays, row: Row) -> Segmented:
        mask = masks.fitted(outputs["mask"], *row.size[::-1]) if row.size else outputs["mask"]
        areas = dict(zip(self._classes, masks.areas(mask).tolist(), strict=False))
        return Segmented(outputs=outputs, mask=mask, areas=areas)

    def predict(self) -> None:
        super().predict()
        table = self.request.out / f"{self.exported.path.stem}.areas.csv"
        spreadsheet.write(table, ["file", "class", "pixels", "share"], self._areas)
        console.say(f"the areas are in {table}, and the masks and overlays beside it")
        self.outcome.written.append(str(table))

    def predict_one(self, path: Path, stem: Path) -> None:
        answer = self.answer(self.picture_row(picture := self.picture(path)), path)
        drawing.save(mask := Path(f"{stem}.mask.png"), answer.mask, self._classes)
        overlay = drawing.overlaid(picture.pixels, answer.mask, self._classes)
        sheets.save_jpeg(drawn := Path(f"{stem}.jpg"), overlay)
        self.outcome.written += [str(mask), str(drawn)]
        self.tell(
            path, None, answer, spelt_shares(self._classes, np.array([*answer.areas.values()]))
        )
        self._areas += (
            [str(path), name, pixels, round(pixels / answer.mask.size, 6)]
            for name, pixels in answer.areas.items()
        )
