"""The base class of recipes that predict a target, such as a label, from a photo.

The task defines the targets and the scores. `PhotoRecipe` runs the network for the task and
describes the export, so that a subclass needs only a network and a loss.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, cast

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import TypeVar

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.config.augmentation import ViewSettings
from trainmake.config.models import PublishedNetwork
from trainmake.decoders import imagefile
from trainmake.decoders.photos import Photos
from trainmake.errors import UserError
from trainmake.export import pictures
from trainmake.export.deployable import Deployable
from trainmake.export.front import Front, Pad, Pixels, Resize
from trainmake.export.judging import Quality
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Backbone, Pooled, for_inference
from trainmake.recipes.backbones.tracing import ForwardTrace
from trainmake.recipes.base import mirroring, views
from trainmake.recipes.base.context import Context
from trainmake.recipes.base.gate_rows import GateRows, spread
from trainmake.recipes.base.recipe import NetworkT, Recipe, SettingsT, image_preprocessing, to_unit
from trainmake.tables import canvas, spreadsheet
from trainmake.tables.blocks import collected, slices
from trainmake.tables.index import AGREEMENT, ENOUGH_TO_SCORE, TAUGHT, is_taught
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.tasks import to_label
from trainmake.tasks.base import PhotoTask, Scored
from trainmake.tasks.checked import Checked
from trainmake.train.trainable import Batch, PhaseT

TaskT = TypeVar("TaskT", bound=PhotoTask, default=PhotoTask)


class PhotoRecipe(Recipe[SettingsT, PhaseT, NetworkT], Generic[SettingsT, PhaseT, NetworkT, TaskT]):
    shares_validation = True
    teacher_is_rival = False
    """Whether a teacher's stored outputs answer the same task, and are scored beside the model's."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        kind = context.task
        if not issubclass(kind, PhotoTask):
            raise UserError(f"models.{context.name}: a PhotoRecipe needs a `task` in the config.")
        self.photos = cast(Photos, context.photos)
        self.task = cast(TaskT, kind(kind.metadata(self.layout, lambda: self.judged("train"))))
        self.record()

    def record(self, **about: Any) -> None:
        """Add to what the task knows of the model, which its exports record."""
        self.task = type(self.task)({**self.task.about, **about})
        self.metric = AGREEMENT * self._val_is_taught + self.task.metric
        self.higher_is_better = self.task.higher_is_better
        self.output = self.task.outputs

    @functools.cached_property
    def _val_is_taught(self) -> bool:
        return "teacher_val" in self.context.inputs and is_taught(self.judged("val").records)

    # Building blocks for subclasses

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"image": to_unit(batch["images"])}

    def pretrained(self) -> tuple[Pooled, int]:
        """Load the config's `network` as a module from images in [0,1] to (B,D) features. Also return D."""
        size, backbone = self.resizing().side, self._backbone()
        width = loading.trial_tokens(backbone, size).pooled("cls+mean").shape[1]
        backbone.drop_unused(size)
        return Pooled(backbone), width

    def _backbone(self, *, pyramid: range | None = None) -> Backbone:
        if "pretrained" not in self.context.inputs:
            raise UserError(f"models.{self.context.name}: its recipe needs a pretrained `network`.")
        size, stages = self.resizing().side, cast(PublishedNetwork, self.settings).stages
        with self.context.opened("pretrained") as folder:
            return loading.from_folder(folder, size, stages=stages, pyramid=pyramid)

    def view(self, batch: Batch, phase: ViewSettings, size: int | None = None) -> Tensor:
        """Return a random view of each photo, within the phase's limits, as (B,3,size,size) in [0,1]."""
        uniform = torch.rand(len(batch["images"]), views.NUMBERS, device=self.hardware.device)
        chosen = views.choose(uniform, phase)
        return views.draw(to_unit(batch["images"]), chosen, size or self.resizing().side)

    def training_sample(self, count: int, among: Table | None = None) -> Table:
        """Return up to `count` training photos with targets, in a shuffled order that never changes."""
        table = self.judged("train") if among is None else among
        return table.subset(np.random.default_rng(0).permutation(len(table))[:count].tolist())

    def mirroring_examples(self, table: Table) -> Iterator[mirroring.Example]:
        """Yield what has a target of its own: each photo, or each of its boxes or regions."""
        vectors = self.task.as_vectors(self.true_targets(table))
        for rows in slices(len(table), 1 << 16):
            pictures = self.pictures(table.subset(range(len(table))[rows]))
            yield from map(mirroring.Example, pictures, vectors[rows])

    @functools.cached_property
    def may_mirror(self) -> bool:
        """What `flips: auto` means for this data."""
        examples = self.mirroring_examples(self.training_sample(mirroring.EXAMPLES))
        verdict = mirroring.judge(list(itertools.islice(examples, mirroring.EXAMPLES)))
        how = "are mirrored" if verdict.is_harmless else "are not mirrored"
        console.say(f"{self.context.name}: views {how}, because {verdict.reason}")
        return verdict.is_harmless

    def choices(self, network: NetworkT, phase: PhaseT) -> dict[str, Any]:
        return {"flips": self.may_mirror} if phase.only("flips") == {"flips": "auto"} else {}

    def _advice(self) -> list[str]:
        records = self.judged("train").records
        return [*self.task.advice(self.layout), *self.settings.data_advice(records)]

    def start(self, network: NetworkT, phase: PhaseT) -> None:
        for warning in self._advice():
            console.warn(f"{self.context.name}: {warning}")

    def training_rows(self, phase: PhaseT) -> Table:
        return self.judged("train")

    # From photos to outputs. A probe's network takes features, so `Probe` overrides most of these.

    def resizing(self) -> imagefile.Preprocessing:
        """Return the preprocessing that turns a photo into the network's input."""
        return imagefile.Preprocessing.of_cache(self.context.inputs["data"].meta.settings)

    def pictures(self, table: Table) -> Array:
        """Return the preprocessed photos of the table's rows, as (N,S,S,3)."""
        return table.column("images")

    def on_images(self, network: NetworkT) -> nn.Module:
        """Return a module from (B,3,S,S) images in [0,1] to the task's outputs."""
        return network

    def view_size(self, network: NetworkT) -> int:
        """Return the side in pixels at which to draw augmented views for this network."""
        return self.resizing().side

    @functools.cached_property
    def takes_pictures(self) -> bool:
        """Whether the export takes plain images. It takes arrays if `inputs` transforms the images."""
        return super().preprocessing()["kind"] == "image"

    # Evaluation

    def judged(self, split: str) -> Table:
        return self.table(split).where(cast(type[PhotoTask], self.context.task).may_score)

    def labelled(self, split: str) -> Table:
        """Return the rows whose targets are the dataset's own, and not a teacher's."""
        return self.judged(split).where(lambda record: TAUGHT not in record)

    @functools.cached_property
    def held_out(self) -> Table:
        table = self.judged("val")
        if not len(table):
            raise UserError(
                f"models.{self.context.name}: no labelled image is held out, so it cannot be judged. Add photos or raise `val_fraction`."
            )
        return table

    def true_targets(self, table: Table) -> Array:
        """Return the rows' true targets, as the task's scores take them."""
        return table.column(self.task.target.key)

    def gate_targets(self, table: Table) -> Array:
        """Return the true targets in the units in which the gate compares outputs."""
        return self.true_targets(table)

    def found_for(self, network: NetworkT, table: Table) -> NamedArrays:
        """Return the network's outputs for the rows, as the task's scores take them."""

        def run(batch: Batch) -> NamedArrays:
            found = self.named_predictions(network, batch)
            return {name: each.cpu().numpy() for name, each in found.items()}

        return collected(self.over_batches(table, run), len(table))

    def scored(self, network: NetworkT, table: Table) -> Scored:
        return Scored(table.records, self.true_targets(table), self.found_for(network, table))

    def validate(self, network: NetworkT, phase: PhaseT | None) -> dict[str, float]:
        _, truth, outputs = self.scored(network, self.held_out)
        if np.isnan(outputs[self.task.outputs[0]].sum()):
            raise UserError(
                f"models.{self.context.name} gives values that are no numbers. If it is being trained, lower its `lr`."
            )
        return {self.metric: self.task.score(truth, outputs)}

    def held_out_splits(self) -> dict[str, Table]:
        tables = {"val": self.held_out, "test": self.test_rows}
        return {split: table.in_dataset_order() for split, table in tables.items() if table}

    def from_stored(self, stored: Array) -> NamedArrays:
        """Return the task's outputs, given what `predict` gave a teacher's cache."""
        return {self.task.outputs[0]: stored}

    def report(self, network: NetworkT, folder: Path) -> Summary:
        scored = {
            split: self.scored(network, rows) for split, rows in self.held_out_splits().items()
        }
        summary = self.task.summary(scored) | {"latency_ms": self.latency_ms(network)}
        summary["warnings"] = self._advice()
        taught = [split for split in scored if is_taught(scored[split].records)]
        true = next((split for split in scored if split not in taught), None)
        if self.teacher_is_rival and "teacher_val" in self.context.inputs and true:
            stored = self.from_stored(self.held_out_splits()[true].column("outputs"))
            summary |= self.beside_teacher(
                network,
                summary | {"metric": f"{true}_{self.task.metric}"},
                self.task.score(scored[true].truth, stored),
            )
        if taught:
            advice = f". Label {ENOUGH_TO_SCORE} photos for a true score: `trainmake label {self.context.name} DIR` chooses them"
            summary["score_cautions"] = [
                f"on {' and '.join(taught)} its figures and mistakes show only its agreement with the teacher, "
                f"who may be wrong too{advice * (not true)}"
            ]
        summary["n_to_label"] = self._write_to_label(network, folder / "to_label.csv")
        return summary | self.task.review(scored, self.photos, folder)

    def embeddings(self, network: NetworkT, table: Table) -> Array:
        """Return (N,D) vectors that are near each other for photos that the network finds alike."""
        return self.found_for(network, table)[self.task.outputs[0]].reshape(len(table), -1)

    def _write_to_label(self, network: NetworkT, path: Path) -> int:
        """Rank the unlabelled training photos, and return how many are listed."""
        train, rows = self.table("train"), []
        bare = train.where(lambda record: TAUGHT in record or not self.task.target.has(record))
        if bare:
            table = spread(bare, to_label.ROWS)
            outputs = self.found_for(network, table)
            known = spread(self.labelled("train"), to_label.COMPARED)
            doubt, features = self.task.doubt(outputs), self.embeddings(network, table)
            covered = self.embeddings(network, known) if known else features[:0]
            for row in to_label.ranked(doubt, features, covered):
                words = self.task.words({name: each[row] for name, each in outputs.items()})
                rows.append(
                    [table.records[row]["id"], round(float(doubt[row]), 4), "; ".join(words)]
                )
        spreadsheet.write(path, ["id", "doubt", "answer"], rows)
        return len(rows)

    def checked(self) -> Checked:
        """Return the suspects that the file under the model's `checked` has cleared."""
        if "checked" not in self.context.inputs:
            return Checked()
        with self.context.opened("checked") as path:
            return Checked.read(path, [record["id"] for record in self.table("train").records])

    # Export

    @property
    def _gate_rows(self) -> GateRows:
        return GateRows(self, takes_bytes=self._takes_bytes)

    def quality(self) -> Quality:
        quality = self._gate_rows.quality()
        return dataclasses.replace(quality, name=AGREEMENT * self._val_is_taught + quality.name)

    @property
    def _takes_bytes(self) -> bool:
        return self.settings.export.input in pictures.BYTE_KINDS

    def _front(self) -> Front | None:
        how, kind = self.resizing(), self.settings.export.input
        if kind == "photo":
            return Pad(how.size) if how.fit == "pad" else Resize(how.size, how.resample)
        return Pixels(how.size) if kind == "pixels" else None

    def preprocessing(self) -> dict[str, Any]:
        how, kind = self.resizing(), self.settings.export.input
        if self._takes_bytes and not (self.takes_pictures and how.fit != "crop"):
            raise UserError(
                f"models.{self.context.name}: `input: {kind}` needs a `fit` other than `crop`, and a network that takes "
                "plain images. Leave `inputs` as it is, and normalise inside the network."
            )
        if self._takes_bytes:
            resizing: dict[str, Any] = {"fit": how.fit} if how.fit == "pad" else {}
            if kind == "pixels":
                resizing = {
                    "fit": how.fit,
                    "size": canvas.recorded(how.size),
                    "resample": "bilinear",
                }
            layout = {"background": how.background, "layout": "NHWC, RGB, uint8"}
            return {"kind": kind, **resizing, **layout, **self.recorded_levels()}
        if self.takes_pictures:
            return (
                image_preprocessing(how.fit, how.size, how.background, how.resample)
                | self.recorded_levels()
            )
        return {"kind": "arrays"}

    def deployable(self, network: NetworkT) -> Deployable:
        module, how = self.on_images(network) if self.takes_pictures else network, self.resizing()
        foreign = {"network", "pretrained", "backbone", "recipe"} & self.context.inputs.keys()

        @functools.cache
        def calibration() -> NamedArrays:
            return self._gate_rows.inputs(self.table("train"), 256)[1]

        inputs = self._gate_rows.inputs(self.held_out, 8)[1]
        attends = ForwardTrace(
            module.eval(), *(torch.from_numpy(rows[:1]) for rows in inputs.values())
        ).attends
        return Deployable(
            module=module,
            inputs=inputs,
            outputs=self.task.outputs,
            metadata={"preprocessing": self.preprocessing(), **self.task.about},
            opencv="if it can" if foreign or self._takes_bytes else True,
            front=self._front(),
            comparison=self.task.comparison,
            # Attention's activations have outliers that fixed int8 ranges would cut off.
            calibration=None if attends else calibration,
            quality=functools.cache(self.quality),
            training_quality=self.training_quality,
            held_out=self._gate_rows.held_out,
            lowered=lambda kind: for_inference(module, how.side),
        )
