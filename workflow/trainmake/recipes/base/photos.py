"""The base class of recipes that predict a target, such as a label, from a photo.

The task defines the targets and the scores. `PhotoRecipe` runs the network for the task and
describes the export, so that a subclass needs only a network and a loss.
"""

import functools
from pathlib import Path
from typing import Any, Generic, cast

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import TypeVar

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.config.augmentation import ViewSettings
from trainmake.decoders import imagefile
from trainmake.decoders.photos import Photos
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable
from trainmake.export.judging import Quality
from trainmake.export.resizing import Pad, Resize
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Backbone, Pooled, for_inference
from trainmake.recipes.backbones.watching import Pass
from trainmake.recipes.base import views
from trainmake.recipes.base.context import Context, rows_that_fit
from trainmake.recipes.base.recipe import NetworkT, Recipe, SettingsT, image_preprocessing, to_unit
from trainmake.tables import targets
from trainmake.tables.rows import Array, NamedArrays, Table, concatenated
from trainmake.tasks.base import PhotoTask, Scored
from trainmake.train.trainable import Batch, PhaseT

TaskT = TypeVar("TaskT", bound=PhotoTask, default=PhotoTask)
_WHOLE_PHOTO_BYTES = 512 << 20


class PhotoRecipe(Recipe[SettingsT, PhaseT, NetworkT], Generic[SettingsT, PhaseT, NetworkT, TaskT]):
    teacher_is_rival = False
    """Whether a teacher's stored outputs answer the same task, and are scored beside the model's."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if not issubclass(kind := context.task, PhotoTask):
            raise UserError(f"models.{context.name}: a PhotoRecipe needs a `task` in the config.")
        self.photos = cast(Photos, context.photos)
        self.task = cast(TaskT, kind(kind.metadata(self.layout, lambda: self.judged("train"))))
        self.metric, self.higher_is_better = self.task.metric, self.task.higher_is_better
        self.output = self.task.outputs

    # Building blocks for subclasses

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"image": to_unit(batch["images"])}

    def pretrained(self) -> tuple[Pooled, int]:
        """Load the config's `network` as a module from images in [0,1] to (B,D) features. Also return D."""
        size, backbone = self.resizing().size, self._backbone()
        width = loading.trial_tokens(backbone, size).pooled("cls+mean").shape[1]
        if getattr(self.settings, "drop_unused", False):
            backbone.drop_unused(size)
        return Pooled(backbone), width

    def _backbone(self, *, pyramid: bool = False) -> Backbone:
        if "pretrained" not in self.context.inputs:
            raise UserError(f"models.{self.context.name}: its recipe needs a pretrained `network`.")
        size, stages = self.resizing().size, getattr(self.settings, "stages", None)
        with self.context.opened("pretrained") as folder:
            return loading.from_folder(folder, size, stages=stages, pyramid=pyramid)

    def view(self, batch: Batch, phase: ViewSettings, size: int | None = None) -> Tensor:
        """Return a random view of each photo, within the phase's limits, as (B,3,size,size) in [0,1]."""
        uniform = torch.rand(len(batch["images"]), views.NUMBERS, device=self.hardware.device)
        chosen = views.choose(uniform, phase)
        return views.draw(to_unit(batch["images"]), chosen, size or self.resizing().size)

    def start(self, network: NetworkT, phase: PhaseT) -> None:
        for warning in self.task.advice(self.layout):
            console.warn(f"{self.context.name}: {warning}")

    def training_rows(self, phase: PhaseT) -> Table:
        return self.judged("train")

    # From photos to outputs. A probe's network takes features, so `Probe` overrides most of these.

    def resizing(self) -> imagefile.Preprocessing:
        """Return the preprocessing that turns a photo into the network's square input."""
        return imagefile.Preprocessing(**self.context.inputs["data"].meta.settings)

    def pictures(self, table: Table) -> Array:
        """Return the preprocessed photos of the table's rows, as (N,S,S,3)."""
        return table.column("images")

    def on_images(self, network: NetworkT) -> nn.Module:
        """Return a module from (B,3,S,S) images in [0,1] to the task's outputs."""
        return network

    def view_size(self, network: NetworkT) -> int:
        """Return the side in pixels at which to draw augmented views for this network."""
        return self.resizing().size

    @functools.cached_property
    def takes_pictures(self) -> bool:
        """Whether the export takes plain images. It takes arrays if `inputs` transforms the images."""
        return super().preprocessing()["kind"] == "image"

    # Evaluation

    def judged(self, split: str) -> Table:
        return targets.having(cast(type[PhotoTask], self.context.task).target, self.table(split))

    @functools.cached_property
    def held_out(self) -> Table:
        if not len(table := self.judged("val")):
            raise UserError(
                f"models.{self.context.name}: no labelled image is held out, so it cannot be judged. Add photos or raise `val_fraction`."
            )
        return table

    def scored(self, network: NetworkT, table: Table) -> Scored:
        found = (self.named_predictions(network, batch).items() for batch in self.batches(table))
        outputs = concatenated(
            [{name: each.cpu().numpy() for name, each in part} for part in found]
        )
        return Scored(table.records, table.column(self.task.target), outputs)

    def validate(self, network: NetworkT, phase: PhaseT | None) -> dict[str, float]:
        _, truth, outputs = self.scored(network, self.held_out)
        return {self.metric: self.task.score(truth, outputs)}

    def held_out_splits(self) -> dict[str, Table]:
        return {"val": self.held_out} | ({"test": self.test_rows} if self.test_rows else {})

    def from_stored(self, stored: Array) -> NamedArrays:
        """Return the task's outputs, given what `predict` gave a teacher's cache."""
        return {self.task.outputs[0]: stored}

    def report(self, network: NetworkT, folder: Path) -> Summary:
        scored = {
            split: self.scored(network, rows) for split, rows in self.held_out_splits().items()
        }
        summary: Summary = {"metric": f"val_{self.metric}", "latency_ms": self.latency_ms(network)}
        summary |= {"baseline": {}, "warnings": self.task.advice(self.layout)}
        for split, (records, truth, outputs) in scored.items():
            name, baseline = self.task.baseline(truth)
            summary["baseline"] |= {"name": name, f"{split}_{self.metric}": baseline}
            summary["n_held_out" if split == "val" else "n_test"] = len(records)
            summary |= {f"{split}_{k}": v for k, v in self.task.figures(truth, outputs).items()}
        if self.teacher_is_rival and "teacher_val" in self.context.inputs:
            stored = self.from_stored(self.held_out.column("outputs"))
            summary |= self.beside_teacher(
                network, summary, self.task.score(scored["val"].truth, stored)
            )
        return summary | self.task.review(scored, self.photos, folder)

    # Export

    def _spread(self, table: Table, count: int, row_bytes: int) -> Table:
        return table.subset(sheets.spread(len(table), min(count, rows_that_fit(row_bytes))))

    def _export_rows(self, table: Table, count: int) -> tuple[Table, NamedArrays]:
        """Return up to `count` evenly spread rows, and the exported network's inputs for them."""
        if not self.takes_pictures:
            table = self._spread(table, count, 4 * table.bytes // len(table))
            return table, self.arrays(table, len(table))
        table = self._spread(table, count, 12 * self.resizing().size ** 2)
        images = to_unit(torch.from_numpy(self.pictures(table)))
        return table, {"image": images.contiguous().numpy()}

    def quality(self) -> Quality:
        table, photos = self.held_out, None
        if self.settings.export.input == "photo":
            table, photos = self._whole_photos()
        table, inputs = self._export_rows(table, len(table))
        return self.task.quality(table.column(self.task.target), inputs, photos)

    def _whole_photos(self) -> tuple[Table, list[Array]]:
        """Return as many held-out rows as fit the memory budget, and their uncropped photos."""
        size = self.resizing().size
        table = self._spread(self.held_out, len(self.held_out), 12 * size**2)
        table = table.subset(np.random.default_rng(0).permutation(len(table)).tolist())
        photos, room = [], _WHOLE_PHOTO_BYTES
        for photo in self.photos.whole(table.records, 4 * size):
            photos.append(photo)
            if (room := room - photo.nbytes) < 0:
                break
        return table.subset(range(len(photos))), photos

    def preprocessing(self) -> dict[str, Any]:
        how, takes_photos = self.resizing(), self.settings.export.input == "photo"
        if takes_photos and not (self.takes_pictures and how.fit != "crop"):
            raise UserError(
                f"models.{self.context.name}: `input: photo` needs `fit: squash`, and a network that takes "
                "plain images. Leave `inputs` as it is, and normalise inside the network."
            )
        if takes_photos:
            fit = {"fit": how.fit} if how.fit == "pad" else {}
            return {
                "kind": "photo",
                **fit,
                "background": how.background,
                "layout": "NHWC, RGB, uint8",
            }
        if self.takes_pictures:
            return image_preprocessing(how.fit, how.size, how.background, how.resample)
        return {"kind": "arrays"}

    def deployable(self, network: NetworkT) -> Deployable:
        module, how = self.on_images(network) if self.takes_pictures else network, self.resizing()
        takes_photos = self.settings.export.input == "photo"
        foreign = {"network", "pretrained", "backbone", "recipe"} & self.context.inputs.keys()

        @functools.cache
        def calibration() -> NamedArrays:
            return self._export_rows(self.table("train"), 256)[1]

        inputs = self._export_rows(self.held_out, 8)[1]
        resize = Pad(how.size) if how.fit == "pad" else Resize(how.size, how.resample)
        attends = Pass(
            module.eval(), *(torch.from_numpy(rows[:1]) for rows in inputs.values())
        ).attends
        return Deployable(
            module=module,
            inputs=inputs,
            outputs=self.task.outputs,
            metadata={"preprocessing": self.preprocessing(), **self.task.about},
            opencv="if it can" if foreign or takes_photos else True,
            resize=resize if takes_photos else None,
            comparison=self.task.comparison,
            # Attention's activations have outliers that fixed int8 ranges would cut off.
            calibration=None if attends else calibration,
            quality=functools.cache(self.quality),
            training_quality=self.training_quality,
            lowered=lambda kind: for_inference(module, how.size),
        )
