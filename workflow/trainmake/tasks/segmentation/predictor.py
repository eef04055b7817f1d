"""A segmenter's output as a mask at the photo's own size, in tiles if the export records a `tile`."""

from typing import cast

import numpy as np

from trainmake.answers import Answer, Segmented
from trainmake.tables import masks
from trainmake.tables.rows import NamedArrays
from trainmake.tasks.inspection.scores import answer_fields, only_decisions
from trainmake.tasks.predictor import Example, Predictor


class MaskPredictor(Predictor):
    @property
    def classes(self) -> list[str]:
        return list(self.about["classes"])

    @property
    def least_side(self) -> None:
        return None

    def answer(self, example: Example, origin: object) -> Segmented:
        picture = example.uncut
        if picture is None:
            return cast(Segmented, super().answer(example, origin))
        mask, right_end, bottom_end = np.empty((picture.height, picture.width), np.uint8), 0, 0
        worst = NamedArrays()
        for window in masks.tiles(picture.width, picture.height, self.about["tile"]):
            left, top, right, bottom = window
            if not left:  # tiles meet in the middle of their overlap, where both have some context
                right_end, below, bottom_end = 0, (bottom_end - top) // 2, bottom
            beside, right_end = (right_end - left) // 2, right
            tile = self.answer(self.from_picture(picture.part(window)), origin)
            mask[top + below : bottom, left + beside : right] = tile.mask[below:, beside:]
            decided = only_decisions(tile.outputs)
            worst = {
                name: np.maximum(each, worst.get(name, each)) for name, each in decided.items()
            }
        return self.postprocess({"mask": mask} | worst, example)

    def postprocess(self, outputs: NamedArrays, example: Example) -> Segmented:
        mask = outputs["mask"]
        if example.size:
            mask = masks.fitted(mask, *example.size[::-1])
        areas = dict(zip(self.classes, masks.areas(mask).tolist(), strict=False))
        return Segmented(outputs=outputs, mask=mask, areas=areas, **answer_fields(outputs))

    def for_scoring(self, answer: Answer, example: Example) -> NamedArrays:
        return super().for_scoring(answer, example) | {
            "mask": masks.column([cast(Segmented, answer).mask])
        }
