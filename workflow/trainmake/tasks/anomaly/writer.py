"""`trainmake predict` for an anomaly model: a table of decisions, and a heat map on each photo that fails."""

from collections.abc import Callable
from pathlib import Path

from trainmake.drawing import sheets
from trainmake.tables.rows import Array
from trainmake.tasks.predictor import Predictor
from trainmake.tasks.writer import AnswerFormat, PredictRequest, TableWriter


class HeatmapWriter(TableWriter):
    def __init__(
        self,
        predictor: Predictor,
        request: PredictRequest,
        form: AnswerFormat,
        draw: Callable[[Array, Array], Array],
    ) -> None:
        """`draw` lays a heat map over a photo."""
        super().__init__(predictor, request, form)
        self._draw = draw

    def write_one(self, path: Path, stem: Path) -> None:
        picture = self.predictor.decode(path)
        answer = self.predictor.answer(self.predictor.from_picture(picture), path)
        self.show(path, [answer], stem)
        if answer.outputs["decision"]:
            saved = Path(f"{stem}.jpg")
            sheets.save_jpeg(saved, self._draw(answer.outputs["heatmap"], picture.pixels))
            self.log.written.append(str(saved))
