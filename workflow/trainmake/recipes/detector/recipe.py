import dataclasses
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from trainmake.artifact.meta import Summary
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable
from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.base import Batch, Context, Step, mirroring
from trainmake.recipes.base.gate_rows import spread
from trainmake.recipes.dense import teaching
from trainmake.recipes.dense.recipe import PREVIEWED, DenseTuning
from trainmake.recipes.dense.settings import DensePhase
from trainmake.recipes.detector import loss, views
from trainmake.recipes.detector.network import DetectorNetwork
from trainmake.recipes.detector.settings import DetectorSettings
from trainmake.recipes.detector.suppression import FinalBoxes
from trainmake.tables import canvas
from trainmake.tables.boxes import CLASS, CORNERS, PADDING, SCORE, ordinary
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.targets.boxes import BoxTarget, box_array
from trainmake.tasks.base import Scored
from trainmake.tasks.detection import matching, review, suspects
from trainmake.tasks.detection.task import Detection

_CANDIDATES_A_ROW, _MOST_CANDIDATES = 5, 4000
"""Suppression looks at enough boxes for the output, and for every cell of the most crowded training photo."""
_FEW_BOXES = 10
"""Added to each class's count, so that a handful of boxes cannot outweigh all the others."""


class Detector(DenseTuning[DetectorSettings, DetectorNetwork, Detection]):
    def __init__(self, context: Context) -> None:
        self._completed: dict[str, Table] = {}
        super().__init__(context)

    def on_backbone(self, body: Backbone, channels: list[int]) -> DetectorNetwork:
        return DetectorNetwork(body, channels, self.settings.width, self.task.names)

    @cached_property
    def layout(self) -> dict[str, Any]:
        taught = {"has_boxes": True, "box_classes": self.teacher["classes"]} if self.teacher else {}
        return self.dataset_layout | taught

    def completed(self, table: Table, split: str) -> Table:
        if not self.teacher:
            return table
        if split not in self._completed:
            threshold = self.settings.teacher_threshold or self.teacher["score_threshold"]
            own = BoxTarget(self.dataset_layout).class_names
            records = teaching.with_boxes(table, own, self.teacher["classes"], threshold)
            if split == "train" and not any(len(ordinary(box_array(each))) for each in records):
                raise UserError(
                    f"models.{self.context.name}: its teacher finds nothing in the training photos with a score of {threshold:g}. "
                    "Look at its answers with `trainmake predict`, and change its `classes`, or lower `teacher_threshold`."
                )
            self._completed[split] = dataclasses.replace(table, records=records)
        return self._completed[split]

    # Training

    def training_rows(self, phase: DensePhase) -> Table:
        return super().training_rows(phase).only("images", "boxes", "extent")

    @cached_property
    def _class_weights(self) -> Tensor:
        """(classes,): the square root of each class's rarity. mAP counts a rare class as much as any."""
        numbers = [
            int(box[CLASS]) for each in self.judged("train").records for box in each["boxes"]
        ]
        counts = np.bincount(numbers, minlength=len(self.task.names)) + _FEW_BOXES
        return torch.tensor(
            np.sqrt(counts.max() / counts), dtype=torch.float32, device=self.hardware.device
        )

    def boxes_on_canvas(self, batch: Batch) -> Tensor:
        boxes = batch["boxes"].clone()
        boxes[..., CORNERS] *= self.zooms(batch["extent"])[:, None]
        return boxes

    def loss(
        self, network: DetectorNetwork, batch: Batch, step: Step[DensePhase]
    ) -> dict[str, Tensor]:
        boxes, weights = self.boxes_on_canvas(batch), self._class_weights
        maps, chosen = self.maps_of_views(network, batch, step.phase, views.targets(boxes, weights))
        return loss.terms(network.head(maps), views.moved(boxes, chosen), weights)

    def mirroring_examples(self, table: Table) -> Iterator[mirroring.Example]:
        classes = np.arange(len(self.task.names))
        for row in range(len(table)):
            photo = {name: each[0] for name, each in table.take([row]).items()}
            boxes = photo["boxes"][photo["boxes"][:, CLASS] != PADDING]
            sides = canvas.fitted_sides(self.sides, table.records[row]["size"])
            for box in np.random.default_rng(row).permutation(boxes)[: mirroring.PARTS_OF_A_PHOTO]:
                corners, width = box[CORNERS] * max(sides), sides[0]
                yield mirroring.of_part(photo["images"], corners, width, classes == box[CLASS])

    # Boxes

    @cached_property
    def _most_boxes(self) -> int:
        return max((len(each["boxes"]) for each in self.judged("train").records), default=0)

    def _final_boxes(self, network: DetectorNetwork, count: int | None = None) -> FinalBoxes:
        count = count or self.task.about["max_detections"]
        candidates = min(
            max(_CANDIDATES_A_ROW * count, loss.CELLS_EACH * self._most_boxes), _MOST_CANDIDATES
        )
        limits = candidates, count, self.settings.max_overlap
        return FinalBoxes(
            network.head, self.sides, *limits, self.decision(network, self.task.defects)
        )

    def named_predictions(self, network: DetectorNetwork, batch: Batch) -> dict[str, Tensor]:
        found = self._final_boxes(network)(*self.maps(network, batch), batch["extent"])
        return dict(zip(self.task.outputs, found, strict=True))

    def predict(self, network: DetectorNetwork, batch: Batch) -> Tensor:
        """Return (B,K,6) boxes, each as its class, its corners and its score."""
        corners, scores, labels, *_ = self.named_predictions(network, batch).values()
        return torch.cat([labels[..., None], corners, scores[..., None]], 2)

    def from_stored(self, stored: Array) -> NamedArrays:
        labels = stored[..., CLASS].astype(int)
        return {"boxes": stored[..., CORNERS], "scores": stored[..., SCORE], "labels": labels}

    def _on_canvas(self, corners: Array, table: Table) -> Array:
        """Turn (N,M,4) fractions of the photos' longer sides into fractions of the canvas's."""
        return np.asarray(
            corners * self.zooms(torch.from_numpy(table.column("extent"))).numpy()[:, None]
        )

    def gate_targets(self, table: Table) -> Array:
        truth = self.true_targets(table)
        truth[..., CORNERS] = self._on_canvas(truth[..., CORNERS], table)
        return truth

    def previews(self, network: DetectorNetwork, phase: DensePhase | None) -> dict[str, Array]:
        shown: Table = spread(self.held_out, PREVIEWED)
        scored = self.scored(network, shown)
        threshold = self.task.best_threshold(scored.truth, scored.outputs)
        scored.outputs["boxes"] = self._on_canvas(scored.outputs["boxes"], shown)
        return {"boxes": review.preview(self.task.names, self.pictures(shown), scored, threshold)}

    # The finished model

    def finalise(self, network: DetectorNetwork) -> None:
        _, truth, outputs = self.scored(network, self.held_out)
        network.threshold.fill_(self.task.best_threshold(truth, outputs))
        super().finalise(network)

    def adopt_thresholds(self, network: DetectorNetwork) -> None:
        super().adopt_thresholds(network)
        self.record(score_threshold=round(float(network.threshold), 4))

    def report(self, network: DetectorNetwork, folder: Path) -> Summary:
        summary = super().report(network, folder)
        labelled = self.training_sample(suspects.ROWS, self.labelled("train"))
        sample = self.scored(network, labelled) if labelled else Scored([], np.empty(0), {})
        doubted = suspects.write(
            self.task.names, sample, self.task.threshold, self.checked(), self.photos, folder
        )
        return summary | doubted

    def deployable(self, network: DetectorNetwork) -> Deployable:
        model = super().deployable(network)
        count = cast(FinalBoxes, model.after).count
        return dataclasses.replace(
            model,
            metadata=model.metadata | {"max_detections": count},
            comparison=matching.BoxComparison(self.sides),
        )

    def after_trunk(self, network: DetectorNetwork) -> FinalBoxes:
        return self._final_boxes(network, self.settings.export.max_detections)
