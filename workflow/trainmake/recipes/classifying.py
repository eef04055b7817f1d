"""What every classifier shares: how it is judged, calibrated and exported."""

import functools
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from trainmake.decoders import imagefile
from trainmake.decoders.photos import Photos
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable, Inputs, Quality
from trainmake.export.resizing import Resize
from trainmake.recipes import review, scores
from trainmake.recipes.backbones.backbone import attends
from trainmake.recipes.base import NetworkT, Recipe, SettingsT, image_preprocessing, to_unit
from trainmake.recipes.classes import Classes
from trainmake.recipes.comparison import side_by_side
from trainmake.recipes.context import Context, rows_that_fit
from trainmake.tables.rows import Array, Table
from trainmake.tables.targets import labelled
from trainmake.train.trainable import PhaseT

_WHOLE_PHOTO_BYTES = 512 << 20


def whole_column(table: Table, name: str) -> Array:
    return table.only(name).take(np.arange(len(table)))[name]


class Classifying(Recipe[SettingsT, PhaseT, NetworkT]):
    higher_is_better = True
    output = "logits"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert context.photos is not None
        self.photos: Photos = context.photos
        self.classes = Classes.of(self.layout)
        self.metric = self.classes.metric

    # From pictures to logits. A probe's own network takes features, so it overrides these.

    def squashing(self) -> imagefile.Preprocessing:
        """How a photo becomes the picture that it takes."""
        return imagefile.Preprocessing(**self.context.inputs["data"].meta.settings)

    def pictures(self, table: Table) -> Array:
        """(N,S,S,3): those rows' pictures."""
        return whole_column(table, "images")

    def on_images(self, network: NetworkT) -> nn.Module:
        """A module from (B,3,S,S) in [0,1] to logits."""
        return network

    def view_size(self, network: NetworkT) -> int:
        """The side at which it sees an augmented view best."""
        return self.squashing().size

    # Judging

    def judged(self, split: str) -> Table:
        return labelled(self.table(split))

    @cached_property
    def held_out(self) -> Table:
        if not len(table := self.judged("val")):
            raise UserError(
                f"models.{self.context.name}: no labelled image is held out, so it cannot be judged. Add photos or raise `val_fraction`."
            )
        return table

    def logits(self, network: NetworkT, table: Table) -> Array:
        return (
            torch.cat([self.predict(network, batch) for batch in self.batches(table)]).cpu().numpy()
        )

    def validate(self, network: NetworkT, phase: PhaseT | None) -> dict[str, float]:
        label = whole_column(self.held_out, "label")
        return {self.metric: self.classes.score(label, self.logits(network, self.held_out))}

    def calibration(self, network: NetworkT) -> float:
        """The factor on the logits that makes its confidence fit the val split."""
        label, logits = whole_column(self.held_out, "label"), self.logits(network, self.held_out)
        return scores.calibration(label, logits, multilabel=self.classes.multilabel)

    def held_out_splits(self) -> dict[str, Table]:
        return {"val": self.held_out} | ({"test": self.test_rows} if self.test_rows else {})

    def report(self, network: NetworkT, folder: Path) -> dict[str, Any]:
        summary: dict[str, Any] = {"latency_ms": self.latency_ms(network)}
        answers = []
        for split, table in self.held_out_splits().items():
            label, logits = whole_column(table, "label"), self.logits(network, table)
            summary |= (
                self.classes.report(label, logits, folder)
                if split == "val"
                else {"n_test": len(table)}
            )
            figures = scores.figures(self.classes, label, logits)
            summary |= {f"{split}_{name}": value for name, value in figures.items()}
            answers += review.answers(self.classes, table.records, label, logits)
        summary |= review.review(answers, self.photos, folder, multilabel=self.classes.multilabel)
        if "teacher_val" in self.context.inputs:
            stored = (whole_column(self.held_out, name) for name in ("label", "outputs"))
            summary |= side_by_side(
                self.context, summary, self.parameters(network), self.classes.score(*stored)
            )
        return summary

    # Export

    def _spread(self, table: Table, count: int, row_bytes: int) -> Table:
        return table.subset(sheets.spread(len(table), min(count, rows_that_fit(row_bytes))))

    def takes_pictures(self) -> bool:
        """Whether its export does."""
        return True

    def _export_rows(self, table: Table, count: int) -> tuple[Table, Inputs]:
        """Some rows from all over the table, and the inputs that the export's network takes for them."""
        if not self.takes_pictures():
            table = self._spread(table, count, 4 * table.bytes // len(table))
            return table, self.arrays(table, len(table))
        table = self._spread(table, count, 12 * self.squashing().size ** 2)
        images = to_unit(torch.from_numpy(self.pictures(table)))
        return table, {"image": images.contiguous().numpy()}

    def quality(self) -> Quality:
        table, photos = self.held_out, None
        if self.settings.export.input == "photo":
            table, photos = self._whole_photos()
        table, inputs = self._export_rows(table, len(table))
        label = whole_column(table, "label")
        return Quality(
            name=self.metric,
            inputs=inputs,
            photos=photos,
            score=functools.partial(self.classes.score, label),
            chance=functools.partial(scores.chance_of_loss, self.classes, label),
            max_loss=0.01,
        )

    def _whole_photos(self) -> tuple[Table, list[Array]]:
        """As many held-out rows as can be held at their full size, and their photos."""
        size = self.squashing().size
        table = self._spread(self.held_out, len(self.held_out), 12 * size**2)
        table = table.subset(np.random.default_rng(0).permutation(len(table)).tolist())
        photos, room = [], _WHOLE_PHOTO_BYTES
        for photo in self.photos.whole(table.records, 4 * size):
            photos.append(photo)
            if (room := room - photo.nbytes) < 0:
                break
        return table.subset(range(len(photos))), photos

    def preprocessing(self) -> dict[str, Any]:
        how = self.squashing()
        if self.settings.export.input == "photo":
            return {"kind": "photo", "background": how.background, "layout": "NHWC, RGB, uint8"}
        return image_preprocessing(how.fit, how.size, how.background, how.resample)

    def deployable(self, network: NetworkT) -> Deployable:
        module, how = (
            self.on_images(network) if self.takes_pictures() else network,
            self.squashing(),
        )
        takes_photos = self.settings.export.input == "photo"
        foreign = {"network", "pretrained", "backbone"} & self.context.inputs.keys()

        def calibration() -> Inputs:
            return self._export_rows(self.table("train"), 256)[1]

        return Deployable(
            module=module,
            inputs=self._export_rows(self.held_out, 8)[1],
            output=self.output,
            metadata={"preprocessing": self.preprocessing()} | self.classes.metadata(),
            opencv="if it can" if foreign or takes_photos else True,
            resize=Resize(how.size, how.resample) if takes_photos else None,
            # Attention's activations have outliers that fixed int8 ranges would cut off.
            calibration=None if attends(module) else calibration,
            quality=functools.cache(self.quality),
        )
