import dataclasses
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.export.deployable import Deployable
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Backbone, for_inference
from trainmake.recipes.base import Batch, Context, Step, to_unit
from trainmake.recipes.base.gate_rows import spread
from trainmake.recipes.base.views import draw
from trainmake.recipes.detector import loss, views
from trainmake.recipes.detector.network import Network
from trainmake.recipes.detector.settings import DetectorPhase, DetectorSettings
from trainmake.recipes.detector.suppression import FinalBoxes
from trainmake.recipes.finetuning.body import BodyTuning
from trainmake.recipes.finetuning.folding import Folded
from trainmake.tables.boxes import CLASS, CORNERS, PADDING, SCORE, Standing
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.tasks.detection import review, suspects
from trainmake.tasks.detection.task import Detection
from trainmake.train import compiling, weights
from trainmake.train.weights import State

_PREVIEWED = 8
_CANDIDATES_A_ROW, _MOST_CANDIDATES = 5, 4000
"""Suppression looks at enough boxes for the output, and for every cell of the most crowded training photo."""
_FEW_BOXES = 10
"""Added to each class's count, so that a handful of boxes cannot outweigh all the others."""
_DOUBTFUL = 0.5
"""A teacher's box under its threshold, but over this share of it, is taught neither way."""


class Detector(BodyTuning[DetectorSettings, DetectorPhase, Network, Detection]):
    teacher_is_rival = True
    eval_batch = 4
    input_columns = ("images", "extent")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._folded: dict[Network, Folded] = {}
        if cast(DetectorPhase, self.settings.resolved_phases()[-1]).average:
            self.keeps = "average"

    def build(self, state: State | None) -> Network:
        body, size = self._backbone(pyramid=True), self.settings.image_size
        tokens = loading.trial_tokens(body, size)
        body.drop_unused(size)
        channels = [each.shape[1] for each in (*tokens.earlier, tokens.patches)]
        network = Network(body, channels, self.settings.width, self.task.names)
        return network.to(memory_format=self.hardware.layout)

    def given_network(self, key: str) -> Network:
        network = self.network().cpu()
        with self.context.opened(key) as path:
            weights.load(network, network.adapted(self.read_weights(path)), path)
        return network.to(self.hardware.device)

    # Training

    def start(self, network: Network, phase: DetectorPhase) -> None:
        for warning in self.settings.data_advice(self.judged("train").records):
            console.warn(f"{self.context.name}: {warning}")
        for each in self.settings.resolved_phases():
            side = self._view_side(network, cast(DetectorPhase, each))
            loading.trial_tokens(cast(Backbone, network.body), side)

    def head_scale(self, network: Network, phase: DetectorPhase) -> float:
        return phase.head_lr_scale

    def averaged_share(self, phase: DetectorPhase) -> float:
        return phase.average

    def learns_unlabelled(self, phase: DetectorPhase) -> bool:
        return bool(self.settings.teacher)

    def _view_side(self, network: Network, phase: DetectorPhase) -> int:
        size = self.settings.image_size
        return size if cast(Backbone, network.body).fixed_size else min(phase.train_size, size)

    @cached_property
    def _teachers_threshold(self) -> float:
        return float(self.context.inputs["teacher_train"].meta.summary["score_threshold"])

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

    def _true_boxes(self, batch: Batch) -> Tensor:
        """Return each photo's own boxes, or its teacher's if it is unlabelled, with the padding last."""
        if not self.settings.teacher:
            return batch["boxes"]
        taught, threshold = batch["outputs"].float(), self._teachers_threshold
        is_used = (taught[..., SCORE] > _DOUBTFUL * threshold) & (batch["labelled"][:, None] == 0)
        standing = (taught[..., SCORE] < threshold) * float(Standing.DIFFICULT)
        classes = torch.where(is_used, taught[..., CLASS], PADDING)
        taught = torch.cat([classes[..., None], taught[..., CORNERS], standing[..., None]], 2)
        return loss.packed(torch.cat([batch["boxes"], taught], 1))

    def _folding(
        self, network: Network, phase: DetectorPhase, images: Tensor
    ) -> AbstractContextManager[object]:
        if compiling.is_applied(network):
            return nullcontext()  # the compiler fuses the norms itself
        if network not in self._folded:
            norms = [n for n in self._held_still(network, phase) if isinstance(n, nn.BatchNorm2d)]
            self._folded[network] = Folded(network.body, norms, images[:1])
        return self._folded[network]

    def loss(self, network: Network, batch: Batch, step: Step[DetectorPhase]) -> dict[str, Tensor]:
        boxes, side = self._true_boxes(batch), self._view_side(network, step.phase)
        uniform = torch.rand(len(boxes), views.NUMBERS, device=self.hardware.device)
        share = side / self.settings.image_size
        chosen = views.choose(
            uniform, boxes, self._class_weights, batch["extent"], share, step.phase
        )
        images = draw(to_unit(batch["images"]), chosen, side, outside="zeros")
        with self.training_mode(network, step.phase), self._folding(network, step.phase, images):
            maps = network(images)
        return loss.terms(network.head(maps), views.moved(boxes, chosen), self._class_weights)

    # Boxes

    @cached_property
    def _most_boxes(self) -> int:
        return max((len(each["boxes"]) for each in self.judged("train").records), default=0)

    def _final_boxes(self, network: Network, side: int, count: int | None = None) -> FinalBoxes:
        count = count or self.task.about["max_detections"]
        candidates = min(
            max(_CANDIDATES_A_ROW * count, loss.CELLS_EACH * self._most_boxes), _MOST_CANDIDATES
        )
        return FinalBoxes(network.head, side, candidates, count, self.settings.max_overlap)

    def named_predictions(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        with self.hardware.autocast():
            maps = network(self.inputs(batch)["image"])
        found = self._final_boxes(network, 1)(*maps, batch["extent"])
        return dict(zip(self.task.outputs, found, strict=True))

    def predict(self, network: Network, batch: Batch) -> Tensor:
        """Return (B,K,6) boxes, each as its class, its corners and its score."""
        corners, scores, labels = self.named_predictions(network, batch).values()
        return torch.cat([labels[..., None], corners, scores[..., None]], 2)

    def from_stored(self, stored: Array) -> NamedArrays:
        labels = stored[..., CLASS].astype(int)
        return {"boxes": stored[..., CORNERS], "scores": stored[..., SCORE], "labels": labels}

    def previews(self, network: Network, phase: DetectorPhase | None) -> dict[str, Array]:
        shown: Table = spread(self.held_out, _PREVIEWED)
        scored = self.scored(network, shown)
        threshold = self.task.best_threshold(scored.truth, scored.outputs)
        return {"boxes": review.preview(self.task.names, self.pictures(shown), scored, threshold)}

    # The finished model

    def finalise(self, network: Network) -> None:
        _, truth, outputs = self.scored(network, self.held_out)
        network.threshold.fill_(self.task.best_threshold(truth, outputs))

    def _adopt_threshold(self, network: Network) -> None:
        threshold = round(float(network.threshold), 4)
        if not threshold:  # a snapshot's weights have not been finalised
            threshold = self.task.best_threshold(*self.scored(network, self.held_out)[1:])
        self.task = Detection({**self.task.about, "score_threshold": threshold})

    def embeddings(self, network: Network, table: Table) -> Array:
        images = (self.inputs(batch)["image"] for batch in self.batches(table))
        with self.hardware.autocast():
            pooled = [network.body(each).patches.float().mean((2, 3)) for each in images]
        return torch.cat(pooled).cpu().numpy()

    def report(self, network: Network, folder: Path) -> Summary:
        self._adopt_threshold(network)
        sample = self.scored(network, self.training_sample(suspects.ROWS))
        doubted = suspects.write(
            self.task.names, sample, self.task.threshold, self.checked(), self.photos, folder
        )
        return super().report(network, folder) | doubted

    def deployable(self, network: Network) -> Deployable:
        self._adopt_threshold(network)
        size, trunk = self.settings.image_size, network.trunk()
        after = self._final_boxes(network, size, self.settings.export.max_detections)
        model = super().deployable(network)
        return dataclasses.replace(
            model,
            module=trunk,
            after=after,
            opencv="if it can",
            metadata=model.metadata | {"max_detections": after.count},
            lowered=lambda kind: for_inference(trunk, size),
        )
