import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.answers import Inspected
from trainmake.artifact.meta import Summary
from trainmake.decoders import masks as mask_reader
from trainmake.decoders.photos import Photos, Record
from trainmake.drawing import heatmaps
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.tables.index import NORMAL, Contents, Item, Layout
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.targets.classes import ClassTarget
from trainmake.targets.masks import MaskTarget
from trainmake.tasks import bootstrap
from trainmake.tasks.anomaly import condition, pixels
from trainmake.tasks.anomaly.writer import HeatmapWriter
from trainmake.tasks.base import Labelled, Scored
from trainmake.tasks.inspection import review, scores
from trainmake.tasks.inspection.task import InspectingTask
from trainmake.tasks.registry import THRESHOLD
from trainmake.tasks.writer import PredictRequest


class Anomaly(InspectingTask):
    """Pass or fail, with a map of what is unusual. `truth` is (N,) of `pixels.TRUTH`.

    `about` has the `normal` classes, if any, and `has_defects`: whether any were there to score the model on.
    """

    noun = "inspector"
    target = ClassTarget
    has_page = True
    outputs = ("score", "heatmap", "decision")
    int8_max_loss = 0.02
    purpose = "Passes or fails a part from its photo"
    agreeing = "the same decision"
    captions = review.CAPTIONS | {
        "suspects": "The training photos that look least good. Remove any that are defective, since the model has learnt them as good."
    }

    def __init__(self, about: Mapping[str, Any]) -> None:
        super().__init__(about)
        self.higher_is_better = bool(about.get("has_defects"))
        self.metric = "auroc" if self.higher_is_better else "false_alarms"

    @classmethod
    def why_unusable(cls, contents: Contents) -> str | None:
        doubt = contents.doubt_about(NORMAL)
        if doubt or any(item["split"] == "val" for item in contents.items):
            return doubt
        return "no photo is held out, so an anomaly model cannot be judged. It needs five different photos or groups, or a larger `val_fraction`."

    @classmethod
    def may_score(cls, record: Record) -> bool:
        return True

    @classmethod
    def metadata(cls, layout: Layout, train: Callable[[], Table]) -> dict[str, Any]:
        return {}

    # Scores

    def is_defective(self, truth: Array) -> Array:
        return np.asarray(truth["is_defective"])

    def score(self, truth: Array, outputs: NamedArrays) -> float:
        is_defective = self.is_defective(truth)
        if self.metric == "auroc":
            return scores.auroc(is_defective, outputs["score"])
        return float(outputs["decision"][~is_defective].sum() / max(np.sum(~is_defective), 1))

    def baseline(self, truth: Array) -> tuple[str, float] | None:
        return ("chance", 0.5) if self.metric == "auroc" else None

    def figures(self, scored: Scored) -> dict[str, Any]:
        located = pixels.auroc_on_rows(scored.truth, scored.outputs["heatmap"])
        by_pixel = bootstrap.figure("pixel_auroc", scored.clusters, located, 1) if located else {}
        return self.decision_figures(scored) | by_pixel

    def agree(self, wanted: NamedArrays, found: NamedArrays) -> Array:
        return self.same_decisions(wanted, found)

    def gate_score(self) -> tuple[str, Callable[[Array, NamedArrays], float]]:
        """Judge the decisions, which a shift of all scores would spoil and leave the AUROC as it is."""

        def balanced_errors(truth: Array, outputs: NamedArrays) -> float:
            wrong, kinds = self.wrong_decisions(truth, outputs), self.is_defective(truth)
            return float(np.mean([wrong[kinds == kind].mean() for kind in np.unique(kinds)]))

        if self.higher_is_better:
            return "balanced decisions", lambda *both: 1 - balanced_errors(*both)
        return "share of wrong decisions", balanced_errors

    def photo_errors(self, truth: Array, outputs: NamedArrays) -> Array:
        return self.wrong_decisions(truth, outputs)

    # Output for the user

    def words(self, outputs: NamedArrays) -> list[str]:
        return scores.words(outputs)

    def cells(self, outputs: NamedArrays) -> dict[str, object]:
        return {"decision": self.words(outputs)[0], "score": self.answer(outputs).score}

    def answer(self, outputs: NamedArrays) -> Inspected:
        return Inspected(
            outputs=outputs, heatmap=outputs["heatmap"], **scores.answer_fields(outputs)
        )

    def draw_heatmap(self, heatmap: Array, photo: Array) -> Array:
        return heatmaps.above(heatmap, photo, self.about[THRESHOLD])

    def draw_answer(self, outputs: NamedArrays, row: int, pixels: Array) -> Array:
        return self.draw_heatmap(outputs["heatmap"][row], pixels)

    def writer(self, exported: Exported, request: PredictRequest) -> HeatmapWriter:
        return HeatmapWriter(self.predictor(exported, request), request, self, self.draw_heatmap)

    def review(self, held_out: Mapping[str, Scored], photos: Photos, folder: Path) -> Summary:
        self.review_decisions(held_out, photos, folder)
        return {}

    # Scoring on another dataset

    def _conditions(self, items: Sequence[Item], layout: Layout) -> list[bool | None]:
        normal = condition.normal_classes(layout, self.about["normal"])
        return condition.conditions(condition.with_marks(items, layout), layout, normal)

    def known(self, items: Sequence[Item], layout: Layout) -> list[bool]:
        """A reading of nested folders that finds no class of good photos is the wrong one."""
        found = self._conditions(items, layout)
        has_good = False in found
        return [has_good and each is not None for each in found]

    def matched(self, data: Labelled, file: Path) -> tuple[list[Item], Array]:
        found = self._conditions(data.items, data.layout)
        items = list(itertools.compress(data.items, (each is not None for each in found)))
        if not items:
            raise UserError(f"no photo in {data.root} is known to be good or defective.")
        drawn = (
            (n, mask_reader.read(data.root, i)) for n, i in enumerate(items) if MaskTarget.has(i)
        )
        is_defective = np.array([each for each in found if each is not None])
        return items, pixels.truth_of(is_defective, drawn, MaskTarget(data.layout).class_names)
