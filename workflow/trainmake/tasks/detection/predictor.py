"""A detector's outputs as boxes in the photo's own pixels."""

from collections.abc import Sequence

import numpy as np

from trainmake.answers import Answer, Box, Detected
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.tables import canvas
from trainmake.tables.boxes import CLASS, SCORE
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.detection import matching
from trainmake.tasks.detection.review import CORNER_NAMES, in_pixels
from trainmake.tasks.inspection.scores import answer_fields
from trainmake.tasks.predictor import Example, Predictor


class BoxPredictor(Predictor):
    options = ("threshold",)

    def __init__(self, exported: Exported, classes: Sequence[str], threshold: float) -> None:
        super().__init__(exported)
        if not 0 <= threshold <= 1:
            raise UserError(f"the threshold needs a score between 0 and 1, and is {threshold}.")
        self.classes = classes
        self._threshold = threshold

    def _input_size(self, example: Example) -> tuple[int, ...]:
        (given,) = example.inputs.values()
        return given.shape[1::-1] if self.takes_bytes else given.shape[:0:-1]

    def for_scoring(self, answer: Answer, example: Example) -> NamedArrays:
        """Return every box, whatever its score, inside the photo and in fractions of its longer side."""
        outputs = super().for_scoring(answer, example)
        size = example.size or self._input_size(example)
        fractions = outputs["boxes"] / (
            canvas.scale_of(self._input_size(example), size) * max(size)
        )
        return outputs | {"boxes": fractions.clip(0, np.tile(size, 2) / max(size))}

    def kept_boxes(self, answer: Answer, example: Example) -> Array:
        """Return the (n,6) boxes that reach the threshold, in fractions of the photo's longer side."""
        return matching.found_in(self.for_scoring(answer, example), 0, self._threshold)

    def postprocess(self, outputs: NamedArrays, example: Example) -> Detected:
        longest = max(example.size or self._input_size(example))
        boxes = [
            Box(
                label=self.classes[int(box[CLASS])],
                score=round(float(box[SCORE]), 4),
                **dict(zip(CORNER_NAMES, in_pixels(box, longest), strict=True)),
            )
            for box in self.kept_boxes(Answer(outputs=outputs), example)
        ]
        return Detected(outputs=outputs, boxes=boxes, **answer_fields(outputs))
