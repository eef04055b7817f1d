import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.artifact.meta import Summary
from trainmake.datasets.names import places_among
from trainmake.decoders.photos import Photos
from trainmake.drawing.boxes import class_marks, drawn
from trainmake.export.loading import Exported
from trainmake.tables.boxes import CLASS, PADDING, SCORE, STANDING, Standing, ragged
from trainmake.tables.index import Contents, Item, Layout
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.targets.boxes import BoxTarget, box_array, boxes_of
from trainmake.tasks import bootstrap
from trainmake.tasks.base import Labelled, Scored, notice_unknown
from trainmake.tasks.detection import matching, review, scores
from trainmake.tasks.detection.predictor import BoxPredictor
from trainmake.tasks.detection.track_writer import TrackWriter
from trainmake.tasks.detection.writer import BoxWriter, format_counts
from trainmake.tasks.inspection import classes
from trainmake.tasks.inspection import review as decisions
from trainmake.tasks.inspection.task import InspectingTask
from trainmake.tasks.predictor import PredictOptions
from trainmake.tasks.registry import THRESHOLD
from trainmake.tasks.writer import PredictRequest, Writer

_USUAL_THRESHOLD = 0.3
"""The score threshold of a model that has none of its own."""
_CLEARLY = 0.05
_LEAST_SHARED = 0.9
"""Two runs agree on a photo if each finds this share of the other's boxes that are clearly over the threshold."""


class Detection(InspectingTask):
    """Boxes around things. `truth` has each photo's (M,6) boxes, and all corners are fractions of a photo's longer side.

    `about` has the `classes` and `max_detections`, and for a finished model the `score_threshold`.
    """

    noun = "detector"
    target = BoxTarget
    has_page = True
    metric = "box_map"
    higher_is_better = True
    outputs = ("boxes", "scores", "labels")
    int8_max_loss = 0.015
    comparison = matching.BoxComparison()
    captions = {
        "boxes": "The model's boxes on some val photos",
        "missed": "The val photos with the most missed boxes, which are red. Right boxes are thin and green.",
        "false": "The val photos with the most false boxes, which are red. Right boxes are thin and green.",
        "suspects": "Training boxes that look missing or wrong, in red, among the photos' other boxes",
        **decisions.CAPTIONS,
    }
    tables = {
        "per_class": "Each class on the val split, the weakest first",
        "suspects": "Training boxes that look missing or wrong",
    }
    purpose = "Finds and counts things in a photo"
    agreeing = f"at least {_LEAST_SHARED:.0%} of the same clear boxes"
    weakest_by = ("ap",)

    def __init__(self, about: Mapping[str, Any]) -> None:
        super().__init__(about)
        self.names: list[str] = about["classes"]
        self.threshold: float = about.get("score_threshold", _USUAL_THRESHOLD)
        self.defects = (
            classes.defects(self.names, self.goal, cover_the_photo=False) if self.goal else []
        )

    @property
    def labels(self) -> list[str]:
        return self.names

    @classmethod
    def why_unusable(cls, contents: Contents) -> str | None:
        if not BoxTarget.is_in(contents.layout):
            return (
                contents.box_doubt
                or "a detector needs boxes. Name their files under `annotations`."
            )
        splits = {
            item["split"]
            for item in contents.items
            if any(box[STANDING] == Standing.ORDINARY for box in boxes_of(item))
        }
        if contents.box_doubt or {"train", "val"} <= splits:
            return contents.box_doubt
        if "train" not in splits:
            return "no training photo has a usable box, so there is nothing to learn."
        return "no photo with a box is held out, so a detector cannot be judged. Add photos, or raise `val_fraction`."

    @classmethod
    def metadata(cls, layout: Layout, train: Callable[[], Table]) -> dict[str, Any]:
        most = max((len(record["boxes"]) for record in train().records), default=1)
        count = min(100 * max(math.ceil(most / 100), 1), 1000)
        about = {"classes": BoxTarget(layout).class_names, "max_detections": count}
        return about | {key: layout[key] for key in layout.keys() & {"tile"}}

    def score(self, truth: Array, outputs: NamedArrays) -> float:
        return float(scores.AveragePrecision(truth, outputs).mean().mean())

    def baseline(self, truth: Array) -> tuple[str, float]:
        return "the commonest boxes", self.score(truth, scores.commonest_boxes(truth))

    def best_threshold(self, truth: Array, outputs: NamedArrays) -> float:
        return scores.best_threshold(truth, outputs) or _USUAL_THRESHOLD

    def figures(self, scored: Scored) -> dict[str, Any]:
        (_, truth, outputs), clusters = scored, scored.clusters
        precision = scores.AveragePrecision(truth, outputs)
        counts = scores.BoxCounts.of(truth, outputs, len(self.names), self.threshold)

        def of(rows: Array, by_overlap: Array) -> dict[str, float]:
            means = {"box_map": float(by_overlap.mean()), "box_map50": float(by_overlap[0])}
            return means | counts.figures(rows)

        whole = of(np.arange(len(truth)), precision.mean())
        resamples = bootstrap.resampled(
            clusters, lambda rows: [*of(rows, precision.resampled(rows)).values()]
        )
        figures = (
            bootstrap.with_interval(
                name,
                value,
                bootstrap.margin(each, clusters),
                math.inf if name == "count_error" else 1,
            )
            for (name, value), each in zip(whole.items(), resamples.T, strict=True)
        )
        return functools.reduce(dict.__or__, figures) | self.decision_figures(scored)

    def is_defective(self, truth: Array) -> Array:
        return np.array([np.isin(rows[:, CLASS], self.defects).any() for rows in truth])

    def draw_answer(self, outputs: NamedArrays, row: int, pixels: Array) -> Array:
        found = matching.found_in(outputs, row, min(self.threshold, self.about[THRESHOLD]))
        return drawn(pixels, class_marks(self.names, found, scored=True))

    def on_rows(self, truth: Array, outputs: NamedArrays) -> Callable[[Array], float]:
        precision = scores.AveragePrecision(truth, outputs)
        return lambda rows: float(precision.resampled(rows).mean())

    def agree(self, wanted: NamedArrays, found: NamedArrays) -> Array:
        def agrees(row: int) -> bool:
            runs = [
                matching.found_in(each, row, self.threshold - _CLEARLY) for each in (wanted, found)
            ]
            partners = matching.partners_scores(runs[0], runs[1], matching.SAME_THING)
            pairs = zip(runs, partners, strict=True)
            clear = np.concatenate(
                [p[run[:, SCORE] >= self.threshold + _CLEARLY] for run, p in pairs]
            )
            return bool(np.count_nonzero(clear) >= _LEAST_SHARED * len(clear))

        same = np.array([agrees(row) for row in range(len(wanted["scores"]))])
        return np.asarray(same & self.same_decisions(wanted, found))

    def words(self, outputs: NamedArrays) -> list[str]:
        return format_counts(self.names, outputs["labels"][outputs["scores"] >= self.threshold])

    def doubt(self, outputs: NamedArrays) -> Array:
        """Return how near each photo's three most doubtful boxes are to the threshold."""
        found, edge = outputs["scores"], np.clip(self.threshold, 0.01, 0.99)
        nearness = np.minimum(found / edge, (1 - found) / (1 - edge))
        return np.asarray(np.sort(nearness)[:, -3:].mean(1))

    def by_class(self, truth: Array, outputs: NamedArrays) -> dict[str, float]:
        precision = scores.AveragePrecision(truth, outputs).by_class
        return {self.names[number]: float(each.mean()) for number, each in precision.items()}

    def photo_errors(self, truth: Array, outputs: NamedArrays) -> Array:
        if self.goal:
            return self.wrong_decisions(truth, outputs)
        counts = scores.BoxCounts.of(truth, outputs, len(self.names), self.threshold)
        return np.asarray((counts.false + counts.missed).sum(1))

    def predictor(self, exported: Exported, options: PredictOptions) -> BoxPredictor:
        threshold = self.threshold if options.threshold is None else options.threshold
        return BoxPredictor(exported, self.names, threshold)

    def writer(self, exported: Exported, request: PredictRequest) -> Writer[BoxPredictor]:
        kind = TrackWriter if request.track or request.line else BoxWriter
        return kind(self.predictor(exported, request), request)

    def review(self, held_out: Mapping[str, Scored], photos: Photos, folder: Path) -> Summary:
        review.write_predictions(self.names, held_out, self.threshold, photos, folder)
        review.draw_mistakes(self.names, held_out["val"], self.threshold, photos, folder)
        rows = review.each_class(self.names, held_out["val"], self.threshold, folder)
        self.review_decisions(held_out, photos, folder)
        return {"classes": self.names, "score_threshold": self.threshold, "per_class": rows}

    def _numbers(self, layout: Layout) -> Array:
        """Return the model's number for each of a dataset's classes, or `PADDING`."""
        theirs = BoxTarget(layout).class_names
        return np.array(places_among(self.names, theirs, PADDING), int)

    def known(self, items: Sequence[Item], layout: Layout) -> list[bool]:
        numbers = self._numbers(layout)
        return [
            BoxTarget.has(item) and all(numbers[int(box[CLASS])] >= 0 for box in item["boxes"])
            for item in items
        ]

    def matched(self, data: Labelled, file: Path) -> tuple[list[Item], Array]:
        _, items, layout = data
        truth, numbers = ragged(list(map(box_array, items))), self._numbers(layout)
        used = dict.fromkeys(int(number) for rows in truth for number in rows[:, CLASS])
        unknown = [BoxTarget(layout).class_names[number] for number in used if numbers[number] < 0]
        notice_unknown(file, self.names, unknown, among=len(used), left_out="whose boxes")
        for rows in truth:
            rows[:, CLASS] = numbers[rows[:, CLASS].astype(int)]
        return list(items), truth
