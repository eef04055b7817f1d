"""`trainmake predict` for a segmenter: masks, overlays and a table of areas."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trainmake import console
from trainmake.drawing import masks as drawing
from trainmake.drawing import sheets
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array
from trainmake.tasks.inspection.scores import words
from trainmake.tasks.segmentation.predictor import MaskPredictor
from trainmake.tasks.writer import PredictRequest, Writer


def format_area_shares(names: Sequence[str], areas: Array) -> list[str]:
    """Name the classes that have any of the pixels, the largest first."""
    order = np.argsort(-areas[: len(names)], kind="stable")
    return [f"{names[n]} {areas[n] / areas.sum():.1%}" for n in order if areas[n]]


class MaskWriter(Writer[MaskPredictor]):
    def __init__(self, predictor: MaskPredictor, request: PredictRequest) -> None:
        super().__init__(predictor, request)
        self._areas: list[list[object]] = []

    def run(self) -> None:
        super().run()
        table = self.request.out / f"{self.model_path.stem}.areas.csv"
        spreadsheet.write(table, ["file", "class", "pixels", "share"], self._areas)
        console.say(f"the areas are in {table}, and the masks and overlays beside it")
        self.log.written.append(str(table))

    def write_one(self, path: Path, stem: Path) -> None:
        picture, classes = self.predictor.decode(path), self.predictor.classes
        answer = self.predictor.answer(self.predictor.from_picture(picture), path)
        mask, overlay = Path(f"{stem}.mask.png"), Path(f"{stem}.jpg")
        drawing.save(mask, answer.mask, classes)
        sheets.save_jpeg(overlay, drawing.overlaid(picture.pixels, answer.mask, classes))
        self.log.written += [str(mask), str(overlay)]
        areas = np.array([*answer.areas.values()])
        self.print_answer(
            path, None, answer, [*words(answer.outputs), *format_area_shares(classes, areas)]
        )
        self._areas += (
            [str(path), name, pixels, round(pixels / answer.mask.size, 6)]
            for name, pixels in answer.areas.items()
        )
