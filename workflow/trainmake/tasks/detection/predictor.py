"""A detector's outputs as boxes in the photo's own pixels."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from trainmake.answers import Answer, Box, Detected
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.tables import canvas, masks
from trainmake.tables.boxes import CLASS, CORNERS, SCORE, ragged
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.detection import matching, tiles
from trainmake.tasks.detection.review import CORNER_NAMES, in_pixels
from trainmake.tasks.inspection.scores import answer_fields, only_decisions
from trainmake.tasks.predictor import Example, Predictor


class BoxPredictor(Predictor):
    options = ("threshold",)

    def __init__(self, exported: Exported, classes: Sequence[str], threshold: float) -> None:
        super().__init__(exported)
        if not 0 <= threshold <= 1:
            raise UserError(f"the threshold needs a score between 0 and 1, and is {threshold}.")
        self.classes = classes
        self.threshold = threshold

    @property
    def least_side(self) -> int | None:
        return None if "tile" in self.about else super().least_side

    def _input_size(self, example: Example) -> tuple[int, ...]:
        """Return the width and the height that the boxes' pixels refer to."""
        if example.uncut:
            return example.uncut.width, example.uncut.height
        (given,) = example.inputs.values()
        return given.shape[1::-1] if self.takes_bytes else given.shape[:0:-1]

    def longest_side(self, example: Example) -> int:
        return max(example.size or self._input_size(example))

    def answer(self, example: Example, origin: object) -> Detected:
        picture = example.uncut
        if picture is None:
            return cast(Detected, super().answer(example, origin))
        size, found, decided = (picture.width, picture.height), [], []
        windows = masks.tiles(*size, self.about["tile"], tiles.OVERLAP)
        for window in windows:
            tile = self.from_picture(picture.part(window))
            answer = self.answer(tile, origin)
            rows = matching.found_in(self.for_scoring(answer, tile), 0)
            rows[:, CORNERS] = rows[:, CORNERS] * self.longest_side(tile) + window[:2] * 2
            found.append(rows)
            decided.append(only_decisions(answer.outputs))
        rows = tiles.merged(found, windows, size)
        outputs = {
            "boxes": rows[:, CORNERS],
            "scores": rows[:, SCORE],
            "labels": rows[:, CLASS].astype(np.int64),
        }
        worst = {name: np.max([each[name] for each in decided], 0) for name in decided[0]}
        return self.postprocess(outputs | worst, example)

    def for_scoring(self, answer: Answer, example: Example) -> NamedArrays:
        """Return every box, whatever its score, inside the photo and in fractions of its longer side."""
        own, size = answer.outputs, example.size or self._input_size(example)
        fractions = own["boxes"] / (canvas.scale_of(self._input_size(example), size) * max(size))
        found = {**own, "boxes": fractions.clip(0, np.tile(size, 2) / max(size), dtype=np.float32)}
        used = {
            name: ragged([found[name][own["scores"] > 0]]) for name in ("boxes", "scores", "labels")
        }
        return super().for_scoring(answer, example) | used

    def kept_boxes(self, answer: Answer, example: Example) -> Array:
        """Return the (n,6) boxes that reach the threshold, in fractions of the photo's longer side."""
        return matching.found_in(self.for_scoring(answer, example), 0, self.threshold)

    def box(self, row: Array, example: Example) -> Box:
        corners = dict(zip(CORNER_NAMES, in_pixels(row, self.longest_side(example)), strict=True))
        return Box(
            label=self.classes[int(row[CLASS])], score=round(float(row[SCORE]), 4), **corners
        )

    def postprocess(self, outputs: NamedArrays, example: Example) -> Detected:
        boxes = [
            self.box(row, example) for row in self.kept_boxes(Answer(outputs=outputs), example)
        ]
        return Detected(outputs=outputs, boxes=boxes, **answer_fields(outputs))
