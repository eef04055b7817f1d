"""The base class of tasks whose models can pass or fail a photo."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.artifact.meta import Summary
from trainmake.config.decide import Decide
from trainmake.decoders.photos import Photos
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.base import PhotoTask, Scored
from trainmake.tasks.inspection import review, scores
from trainmake.tasks.inspection.scores import Inspected
from trainmake.tasks.registry import THRESHOLD


class InspectingTask(PhotoTask):
    """A model decides if `about` has its goal under `decide`. A finished one then has its threshold too."""

    def __init__(self, about: Mapping[str, Any]) -> None:
        super().__init__(about)
        self.goal = Decide(**about["decide"]) if "decide" in about else None
        if self.goal:
            self.outputs = tuple(dict.fromkeys([*self.outputs, *scores.OUTPUTS]))

    @abstractmethod
    def is_defective(self, truth: Array) -> Array:
        """Return (N,) booleans: true for the photos that should be rejected."""

    @abstractmethod
    def draw_answer(self, outputs: NamedArrays, row: int, pixels: Array) -> Array:
        """Return an (H,W,3) photo with what the model found on it."""

    def inspected(self, scored: Scored) -> Inspected:
        return Inspected.of(scored.records, self.is_defective(scored.truth), scored.outputs)

    def summary(self, held_out: Mapping[str, Scored]) -> Summary:
        return super().summary(held_out) | ({THRESHOLD: self.about[THRESHOLD]} if self.goal else {})

    def decision_figures(self, scored: Scored) -> dict[str, Any]:
        return scores.figures(self.inspected(scored), self.goal) if self.goal else {}

    def same_decisions(self, wanted: NamedArrays, found: NamedArrays) -> Array:
        return np.asarray(not self.goal or wanted["decision"] == found["decision"])

    def wrong_decisions(self, truth: Array, outputs: NamedArrays) -> Array:
        return np.asarray((outputs["decision"] > 0) != self.is_defective(truth), float)

    def review_decisions(
        self, held_out: Mapping[str, Scored], photos: Photos, folder: Path
    ) -> None:
        if not self.goal:
            return
        review.write(
            {split: self.inspected(each) for split, each in held_out.items()},
            self.about[THRESHOLD],
            lambda split, row: partial(self.draw_answer, held_out[split].outputs, row),
            photos,
            folder,
        )
