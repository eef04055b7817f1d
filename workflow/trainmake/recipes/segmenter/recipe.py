import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from trainmake.drawing import sheets
from trainmake.drawing.masks import on_canvas
from trainmake.export.front import Front, PadAndLocate
from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.base import Batch, Step, mirroring
from trainmake.recipes.base.gate_rows import spread
from trainmake.recipes.dense import teaching
from trainmake.recipes.dense.recipe import PREVIEWED, DenseTuning
from trainmake.recipes.dense.settings import DensePhase
from trainmake.recipes.segmenter import loss
from trainmake.recipes.segmenter.network import (
    DecidedMask,
    FinalMask,
    LocatingTrunk,
    SegmenterNetwork,
    shown_cells,
)
from trainmake.recipes.segmenter.settings import SegmenterSettings
from trainmake.tables import canvas, masks
from trainmake.tables.blocks import collected
from trainmake.tables.index import TAUGHT
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.targets.masks import MaskTarget
from trainmake.tasks.inspection.scores import OUTPUTS
from trainmake.tasks.segmentation.task import Segmentation

_RAREST = 1e-3
"""No class counts as rarer than this share of the commonest one."""
_LOSS_POWER = 0.25
"""A pixel's weight in the cross-entropy is this power of its class's rarity."""


class Segmenter(DenseTuning[SegmenterSettings, SegmenterNetwork, Segmentation]):
    def on_backbone(self, body: Backbone, channels: list[int]) -> SegmenterNetwork:
        return SegmenterNetwork(body, channels, self.settings.width, self.task.names)

    def trunk(self, network: SegmenterNetwork) -> nn.Module:
        return (
            LocatingTrunk(network.body, network.pyramid)
            if self.settings.decide
            else network.trunk()
        )

    def after_trunk(self, network: SegmenterNetwork) -> FinalMask | DecidedMask:
        mask, decision = (
            FinalMask(network.head, self.sides),
            self.decision(network, self.task.defects),
        )
        return DecidedMask(mask, decision) if decision else mask

    def _front(self) -> Front | None:
        takes_photo = self.settings.export.input == "photo"
        return PadAndLocate(self.settings.image_size) if takes_photo else super()._front()

    @cached_property
    def layout(self) -> dict[str, Any]:
        taught = {"mask_classes": self.teacher["classes"]} if self.teacher else {}
        return self.dataset_layout | taught

    @cached_property
    def _numbers(self) -> Array:
        """(256,): this model's value for each one in the dataset's own masks."""
        own, values = MaskTarget(self.dataset_layout).class_names, np.arange(256, dtype=np.uint8)
        if self.teacher:
            values[: len(own)] = teaching.numbers_among(
                self.teacher["classes"], own, range(len(own))
            )
        return values

    def completed(self, table: Table, split: str) -> Table:
        if not self.teacher:
            return table
        taught = {MaskTarget.key: None, TAUGHT: True}
        records = [each if MaskTarget.has(each) else each | taught for each in table.records]
        table = dataclasses.replace(table, records=records)
        return table.add(masks=teaching.TaughtMasks(table, self._numbers, self.settings.image_size))

    def from_stored(self, stored: Array) -> NamedArrays:
        return {"mask": masks.column(stored)}

    # Training

    def training_rows(self, phase: DensePhase) -> Table:
        return super().training_rows(phase).only("images", "masks", "extent")

    @cached_property
    def _rarity(self) -> Tensor:
        """(classes,): how many times fewer pixels each class has than the commonest."""
        shares = torch.tensor(self.task.about["pixel_shares"], device=self.hardware.device)
        return 1 / (shares / shares.max()).nan_to_num().clamp(min=_RAREST)

    def loss(
        self, network: SegmenterNetwork, batch: Batch, step: Step[DensePhase]
    ) -> dict[str, Tensor]:
        targets = loss.targets(batch["masks"], self._rarity)
        (maps,), views = self.maps_of_views(network, batch, step.phase, targets)
        # Half of a view's side is still several times finer than the maps, at a quarter of the cost.
        side = self.view_side(network, step.phase) // 2
        true = loss.moved(batch["masks"], self.on_canvas(views), side)
        return loss.terms(network.head(maps, side), true, self._rarity**_LOSS_POWER)

    def mirroring_examples(self, table: Table) -> Iterator[mirroring.Example]:
        """Take the largest region of each class but the background."""
        classes = np.arange(len(self.task.names))
        for row in range(len(table)):
            photo = {name: each[0] for name, each in table.take([row]).items()}
            photo_width = canvas.fitted_sides(self.sides, table.records[row]["size"])[0]
            present = np.intersect1d(photo["masks"], classes[1:])
            for number in np.random.default_rng(row).permutation(present)[
                : mirroring.PARTS_OF_A_PHOTO
            ]:
                regions = cv2.connectedComponentsWithStats(
                    (photo["masks"] == number).astype(np.uint8)
                )[2][1:]
                left, top, width, height, _ = regions[regions[:, cv2.CC_STAT_AREA].argmax()]
                corners = np.array([left, top, left + width, top + height])
                yield mirroring.of_part(photo["images"], corners, photo_width, classes == number)

    # Masks

    def named_predictions(self, network: SegmenterNetwork, batch: Batch) -> dict[str, Tensor]:
        return {"mask": FinalMask(network.head, self.sides)(*self.maps(network, batch))}

    def found_for(self, network: SegmenterNetwork, table: Table) -> NamedArrays:
        """Return the masks without their padding, any decisions, and as `doubt` each one's mean chance of another class."""
        end = self.after_trunk(network)

        def run(batch: Batch) -> NamedArrays:
            (maps,) = self.maps(network, batch)
            logits, decided = network.head(maps, self.sides), {}
            if isinstance(end, DecidedMask):
                found = end.decided(maps, shown_cells(self.inputs(batch)["image"], maps))
                decided = {
                    name: each.cpu().numpy() for name, each in zip(OUTPUTS, found, strict=True)
                }
            extents = batch["extent"] * self.zooms(batch["extent"])
            sides = (extents * self.side).round().clamp(min=1).long().tolist()
            shown = (each[:, :h, :w] for each, (w, h) in zip(logits, sides, strict=True))
            best = [each.softmax(0).max(0) for each in shown]
            return {
                "mask": masks.column(each.indices.cpu().numpy() for each in best),
                "doubt": np.array([1 - float(each.values.mean()) for each in best]),
                **decided,
            }

        return collected(self.over_batches(table.only(*self.input_columns), run), len(table))

    def true_targets(self, table: Table) -> Array:
        own = self.photos.masks([each for each in table.records if TAUGHT not in each])

        def of(row: int) -> Array:
            record = table.records[row]
            if TAUGHT not in record:
                return np.asarray(self._numbers[next(own)])
            (stored,) = table.only("outputs").take([row])["outputs"]
            return teaching.taught_mask(stored, record, stored.shape[::-1])

        return masks.column(map(of, range(len(table))))

    def validate(self, network: SegmenterNetwork, phase: DensePhase | None) -> dict[str, float]:
        """Score at the cache's size, so that training reads none of the user's files."""
        cached, found = self.held_out.only("masks"), self.found_for(network, self.held_out)
        truth = masks.column(
            cached.take([row])["masks"][0, : each.height, : each.width]
            for row, each in enumerate(found["mask"])
        )
        return {self.metric: self.task.score(truth, found)}

    def previews(self, network: SegmenterNetwork, phase: DensePhase | None) -> dict[str, Array]:
        shown = spread(self.held_out, PREVIEWED)
        pairs = zip(self.pictures(shown), self.found_for(network, shown)["mask"], strict=True)
        drawn = [on_canvas(square, mask.pixels(), self.task.names) for square, mask in pairs]
        return {"masks": sheets.grid(np.stack(drawn), 4)}
