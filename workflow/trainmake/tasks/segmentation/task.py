import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from trainmake.artifact.meta import Summary
from trainmake.datasets.names import places_among
from trainmake.decoders import masks as mask_reader
from trainmake.decoders.photos import Photos
from trainmake.drawing.masks import overlaid
from trainmake.drawing.sheets import spread
from trainmake.errors import examples
from trainmake.export.loading import Exported
from trainmake.tables import canvas, masks
from trainmake.tables.index import Contents, Item, Layout
from trainmake.tables.masks import IGNORED, Mask
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.targets.boxes import BoxTarget
from trainmake.targets.masks import MaskTarget
from trainmake.tasks import bootstrap
from trainmake.tasks.base import Labelled, Scored, notice_unknown
from trainmake.tasks.inspection import classes
from trainmake.tasks.inspection import review as decisions
from trainmake.tasks.inspection.task import InspectingTask
from trainmake.tasks.predictor import PredictOptions
from trainmake.tasks.segmentation import comparison, review, scores
from trainmake.tasks.segmentation.predictor import MaskPredictor
from trainmake.tasks.segmentation.scores import PixelCounts
from trainmake.tasks.segmentation.writer import MaskWriter, format_area_shares
from trainmake.tasks.writer import PredictRequest

_SAMPLED_ROWS, _COUNTED_STRIDE = 500, 2
_LEAST_AGREEING = 0.95
"""Two runs agree on a photo if this share of its pixels do."""
_FLIP = 0.05
"""For `diff`, a photo has flipped if its share of wrong pixels changes by this much."""


class Segmentation(InspectingTask):
    """A class for each pixel. `truth` and the output are (N,) `Mask`s, and the true ones have their photos' sizes.

    `about` has the `classes`, their `pixel_shares` in training, the baseline's grid under `commonest`, and any `tile`.
    """

    noun = "segmenter"
    target = MaskTarget
    has_page = True
    metric = "miou"
    higher_is_better = True
    outputs = ("mask",)
    comparison = comparison.MaskComparison()
    captions = {
        "masks": "The model's masks on some val photos",
        "worst": "The val photos with the lowest mIoU, from as many scenes as there are. Wrong pixels are red; enlarge a photo for both masks.",
        **decisions.CAPTIONS,
    }
    tables = {"per_class": "Each class on the val split, the weakest first"}
    purpose = "Outlines each class in a photo"
    agreeing = f"a mask with at least {_LEAST_AGREEING:.0%} of the same pixels"
    weakest_by = ("iou",)

    def __init__(self, about: Mapping[str, Any]) -> None:
        super().__init__(about)
        self.names: list[str] = about["classes"]
        self.defects = (
            classes.defects(self.names, self.goal, cover_the_photo=True) if self.goal else []
        )

    @property
    def labels(self) -> list[str]:
        return self.names

    @classmethod
    def why_unusable(cls, contents: Contents) -> str | None:
        if contents.mask_doubt:
            return contents.mask_doubt
        if not MaskTarget.is_in(contents.layout):
            return (
                "a segmenter needs masks, and "
                + (
                    "its annotations have only boxes"
                    if BoxTarget.is_in(contents.layout)
                    else "no picture looks like one"
                )
                + '. Name them as in `masks: "masks/{name}.png"`, or name files with polygons under `annotations`.'
            )
        names = MaskTarget(contents.layout).class_names
        if len(names) < 2:
            return f"its masks have fewer than two classes ({examples(names)}), so there is nothing to learn."
        splits = {item["split"] for item in contents.items if MaskTarget.has(item)}
        if "train" not in splits:
            count = sum(map(MaskTarget.has, contents.items))
            return (
                f"no training photo has a mask, and {count} held-out ones have. To learn from some of those, and take the "
                "photos without a mask to show nothing, set `splits: {}` and `unannotated: empty`."
            )
        if "val" not in splits:
            return "no photo with a mask is held out, so a segmenter cannot be judged. Add photos, or raise `val_fraction`."
        return None

    @classmethod
    def metadata(cls, layout: Layout, train: Callable[[], Table]) -> dict[str, Any]:
        names, table, coarse = layout["mask_classes"], train().only("masks"), []
        areas = np.zeros(len(names))
        for row in spread(len(table), _SAMPLED_ROWS):
            (mask,), size = table.take([row])["masks"], table.records[row]["size"]
            width, height = canvas.fitted_sides(mask.shape[::-1], size)
            coarse.append(masks.stretched(mask[:height, :width], scores.COARSE, scores.COARSE))
            areas += masks.areas(mask[::_COUNTED_STRIDE, ::_COUNTED_STRIDE])[: len(names)]
        about = {
            "classes": names,
            "pixel_shares": (areas / max(areas.sum(), 1)).round(6).tolist(),
            "commonest": scores.commonest(coarse, len(names)).tolist(),
        }
        return about | {key: layout[key] for key in layout.keys() & {"tile"}}

    def _counts(self, truth: Array, outputs: NamedArrays) -> PixelCounts:
        return PixelCounts.of(truth, outputs["mask"], len(self.names))

    def score(self, truth: Array, outputs: NamedArrays) -> float:
        return self._counts(truth, outputs).miou()

    def _baseline_counts(self, truth: Array) -> PixelCounts:
        grid = np.array(self.about["commonest"], np.uint8)
        guesses = masks.column(masks.stretched(grid, each.height, each.width) for each in truth)
        return PixelCounts.of(truth, guesses, len(self.names))

    def baseline(self, truth: Array) -> tuple[str, float]:
        return "the commonest class at each pixel", self._baseline_counts(truth).miou()

    def figures(self, scored: Scored) -> dict[str, Any]:
        counts, clusters = self._counts(scored.truth, scored.outputs), scored.clusters
        both = {"miou": counts.miou, "pixel_accuracy": counts.pixel_accuracy}
        figures = (bootstrap.figure(name, clusters, score, 1) for name, score in both.items())
        return functools.reduce(dict.__or__, figures) | self.decision_figures(scored)

    def is_defective(self, truth: Array) -> Array:
        return np.array([masks.areas(each.pixels())[self.defects].any() for each in truth])

    def draw_answer(self, outputs: NamedArrays, row: int, pixels: Array) -> Array:
        return overlaid(pixels, outputs["mask"][row].pixels(), self.names)

    def on_rows(self, truth: Array, outputs: NamedArrays) -> Callable[[Array], float]:
        return self._counts(truth, outputs).miou

    def agree(self, wanted: NamedArrays, found: NamedArrays) -> Array:
        shares = map(comparison.agreeing_share, wanted["mask"], found["mask"])
        return np.asarray(
            (np.fromiter(shares, float) >= _LEAST_AGREEING) & self.same_decisions(wanted, found)
        )

    def words(self, outputs: NamedArrays) -> list[str]:
        return format_area_shares(self.names, masks.areas(cast(Mask, outputs["mask"]).pixels()))

    def doubt(self, outputs: NamedArrays) -> Array:
        return outputs["doubt"]

    def by_class(self, truth: Array, outputs: NamedArrays) -> dict[str, float]:
        ious = self._counts(truth, outputs).ious()
        return {self.names[n]: float(ious[n]) for n in np.flatnonzero(~np.isnan(ious))}

    def photo_errors(self, truth: Array, outputs: NamedArrays) -> Array:
        if self.goal:
            return self.wrong_decisions(truth, outputs)
        return self._counts(truth, outputs).wrong_shares() / _FLIP

    def predictor(self, exported: Exported, options: PredictOptions) -> MaskPredictor:
        return MaskPredictor(exported)

    def writer(self, exported: Exported, request: PredictRequest) -> MaskWriter:
        return MaskWriter(self.predictor(exported, request), request)

    def review(self, held_out: Mapping[str, Scored], photos: Photos, folder: Path) -> Summary:
        counts = {split: self._counts(each.truth, each.outputs) for split, each in held_out.items()}
        review.write_predictions(self.names, held_out, counts, photos, folder)
        val = held_out["val"]
        review.draw_worst(self.names, val, counts["val"], photos, folder)
        rows = review.each_class(
            self.names, counts["val"], self._baseline_counts(val.truth), folder
        )
        self.review_decisions(held_out, photos, folder)
        return {"classes": self.names, "per_class": rows}

    def _numbers(self, layout: Layout) -> list[int]:
        """Return the model's number for each of a dataset's classes, or `IGNORED`."""
        return places_among(self.names, MaskTarget(layout).class_names, IGNORED)

    def known(self, items: Sequence[Item], layout: Layout) -> list[bool]:
        shares_a_class = any(number != IGNORED for number in self._numbers(layout))
        return [shares_a_class and MaskTarget.has(item) for item in items]

    def matched(self, data: Labelled, file: Path) -> tuple[list[Item], Array]:
        numbers, theirs = self._numbers(data.layout), data.layout["mask_classes"]
        unknown = [name for name, number in zip(theirs, numbers, strict=True) if number == IGNORED]
        things = len({*theirs} - {masks.BACKGROUND} | {*unknown})
        notice_unknown(file, self.names, unknown, among=things, left_out="whose pixels")
        table = np.array(numbers + [IGNORED] * (IGNORED + 1 - len(numbers)), np.uint8)
        return data.items, masks.column(table[mask_reader.read(data.root, i)] for i in data.items)
