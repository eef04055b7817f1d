import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.config.models import Phase
from trainmake.decoders import imagefile
from trainmake.errors import UserError, examples
from trainmake.export import runner
from trainmake.export.deployable import Deployable
from trainmake.export.front import Front, Resize
from trainmake.export.judging import Quality
from trainmake.recipes.anomaly import splits
from trainmake.recipes.anomaly.memory import Clusters, Memory
from trainmake.recipes.anomaly.network import AnomalyNetwork
from trainmake.recipes.anomaly.settings import AnomalySettings
from trainmake.recipes.backbones.backbone import for_inference
from trainmake.recipes.backbones.patches import PatchTrunk
from trainmake.recipes.base import Batch, Context, PhotoRecipe, to_unit
from trainmake.recipes.base.gate_rows import spread
from trainmake.tables.blocks import collected
from trainmake.tables.index import Key, key_of
from trainmake.tables.rows import Array, NamedArrays, Table, concatenated, rows_of
from trainmake.targets.classes import ClassTarget
from trainmake.targets.masks import MaskTarget
from trainmake.tasks.anomaly import condition, pixels, review
from trainmake.tasks.anomaly.task import Anomaly
from trainmake.tasks.inspection.scores import Inspected, choose_threshold
from trainmake.tasks.registry import THRESHOLD
from trainmake.train.weights import State

_SAMPLED_PHOTOS, _SAMPLED_PATCHES = 2000, 60_000
"""The memory is made from at most this many patches of this many photos, so a large dataset takes no more room."""
_CROSS_VALIDATED = 20_000
_ENOUGH_ALARMS = 10
"""Val chooses the threshold alone if this many of its good photos are to be rejected."""
_LEAST_DISTANCE = 0.01
_COMPARED_THUMBNAILS = 2000
_DISTANCE_ERROR = 2e-6
"""A distance is a difference of float32 sums near 2, so its error does not shrink with it."""
_ROUNDED_TOLERANCE = 0.005
"""A few of a photo's resized pixels are rounded the other way in each runtime."""


class AnomalyRecipe(PhotoRecipe[AnomalySettings, Phase, AnomalyNetwork, Anomaly]):
    eval_batch = 8
    takes_pictures = True
    _unseen: tuple[Table, NamedArrays]
    """Training rows, with the outputs that `fit` gave each from a memory without it."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        normal = condition.normal_classes(self.layout, self.settings.normal)
        found = condition.conditions(self.rows.records, self.layout, normal)
        self._is_defective = dict(zip(map(key_of, self.rows.records), found, strict=True))
        self._roles: dict[Key, str] = splits.roles(self.rows, self._is_defective)
        kinds = {(split, self._is_defective[key]) for key, split in self._roles.items()}
        has_defects = any({(split, True), (split, False)} <= kinds for split in ("val", "test"))
        self.record(normal=normal, has_defects=has_defects, decide=self.settings.decide.recorded())

    # Rows

    def rows_in(self, split: str) -> Table:
        return self.rows.where(lambda record: self._roles.get(key_of(record)) == split)

    def _defects(self, table: Table) -> Array:
        return np.array([self._is_defective[key_of(record)] for record in table.records], bool)

    def true_targets(self, table: Table) -> Array:
        rows = [
            row
            for row, record in enumerate(table.records)
            if record.get(condition.MARKED) and MaskTarget.has(record)
        ]
        drawn = zip(rows, self.photos.masks(table.subset(rows).records), strict=True)
        return pixels.truth_of(self._defects(table), drawn, MaskTarget(self.layout).class_names)

    def resizing(self) -> imagefile.Preprocessing:
        patches = self.context.inputs["data"].meta
        return imagefile.Preprocessing.of_cache(
            patches.settings | {"size": patches.summary["size"]}
        )

    def pictures(self, table: Table) -> Array:
        return self.photos.squares(table.records, self.resizing())

    def _outputs(self, memory: Memory, table: Table) -> NamedArrays:
        def run(batch: Batch) -> NamedArrays:
            found = (each.cpu().numpy() for each in memory(batch["patches"].float()))
            return dict(zip(self.task.outputs, found, strict=True))

        return collected(self.over_batches(table.only("patches"), run), len(table))

    def found_for(self, network: AnomalyNetwork, table: Table) -> NamedArrays:
        return self._outputs(network.head.memory, table)

    # Fitting

    def _network(self, memory: Memory) -> AnomalyNetwork:
        with self.context.opened("pretrained") as folder:
            trunk = PatchTrunk.load(folder, self.resizing().size, self.settings.stages)
        return AnomalyNetwork(trunk, memory).to(self.hardware.device).eval()

    def build(self, state: State | None) -> AnomalyNetwork:
        assert state is not None
        return self._network(Memory(torch.zeros_like(state["head.memory.weight"])))

    def _sampled_patches(self, table: Table, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Return (P,D) patches, and the (P,) rows that they are from."""
        rows, points, owners = spread(table.add(row=np.arange(len(table))), _SAMPLED_PHOTOS), [], []
        each = math.ceil(_SAMPLED_PATCHES / len(rows))
        for batch in self.batches(rows.only("patches", "row")):
            for patches, row in zip(batch["patches"].flatten(1, 2), batch["row"], strict=True):
                kept = torch.randperm(len(patches), generator=generator)[:each]
                points.append(patches[kept].float())
                owners.append(row.expand(len(kept)))
        return torch.cat(points), torch.cat(owners)

    def _cross_validated(self, table: Table, clusters: Clusters, owners: Tensor) -> NamedArrays:
        """Return each row's outputs from a memory without its fold."""
        folds = splits.folds(table)
        of_points = torch.from_numpy(folds).to(owners.device)[owners.long()]
        parts = [
            self._outputs(
                Memory(clusters.centres(of_points != fold)),
                table.subset(np.flatnonzero(folds == fold).tolist()),
            )
            for fold in np.unique(folds).tolist()
        ]
        return rows_of(concatenated(parts), np.argsort(np.argsort(folds, kind="stable")))

    def fit(self) -> tuple[AnomalyNetwork, dict[str, Any]]:
        good, generator = self.judged("train"), torch.Generator().manual_seed(self.context.seed)
        if len(good) < 2:
            raise UserError(
                f"models.{self.context.name}: {len(good)} training photos are good, and it needs at least 2. Add some, or check `normal`."
            )
        table = spread(good, _CROSS_VALIDATED)
        with console.working(f"{self.context.name}: still choosing its patches", "a minute"):
            points, owners = self._sampled_patches(table, generator)
            clusters = Clusters.of(points, self.settings.memory, generator)
            unseen = self._cross_validated(table, clusters, owners)
        memory = Memory(clusters.centres())
        typical = max(float(np.median(unseen["score"])), _LEAST_DISTANCE)
        memory.typical.fill_(typical)
        self._unseen = table, {name: unseen[name] / typical for name in ("score", "heatmap")}
        threshold, cautions = choose_threshold(self._choosing(memory), self.settings.decide)
        memory.threshold.fill_(threshold)
        return self._network(memory), {"n_train": len(good), "score_cautions": cautions}

    def _choosing(self, memory: Memory) -> Inspected:
        """Return the photos that choose the threshold: val, and if its good ones are few, the cross-validated too."""
        val, goal = self.held_out, self.settings.decide
        records, is_defective = val.records, self._defects(val)
        scores = self._outputs(memory, val)["score"]
        are_few = goal.false_alarms and goal.false_alarms * np.sum(~is_defective) < _ENOUGH_ALARMS
        if are_few or is_defective.all():
            table, unseen = self._unseen
            records, scores = records + table.records, np.append(scores, unseen["score"])
            is_defective = np.append(is_defective, self._defects(table))
        return Inspected(records, is_defective, scores, np.zeros(len(records), bool))

    # The finished model

    def _adopt_threshold(self, network: AnomalyNetwork) -> None:
        self.record(**{THRESHOLD: float(network.head.memory.threshold)})

    def latency_ms(self, network: AnomalyNetwork) -> float:
        photo = torch.from_numpy(self.pictures(spread(self.held_out, 1)))
        image = to_unit(photo.to(self.hardware.device))
        return round(runner.latency_ms(lambda: network(image)[0].cpu()), 3)

    def _advice(self) -> list[str]:
        names = ClassTarget(self.layout).class_names
        if len(names) < 2 or self.task.about["normal"] or self.task.about["has_defects"]:
            return []
        return [
            f"every photo is taken as good. If only some of its classes are ({examples(names)}), set `normal`"
        ]

    def report(self, network: AnomalyNetwork, folder: Path) -> Summary:
        self._adopt_threshold(network)
        tables = self.held_out_splits()
        scored = {split: self.scored(network, table) for split, table in tables.items()}
        summary = self.task.summary(scored) | self.task.review(scored, self.photos, folder)
        good = spread(self.judged("train"), _COMPARED_THUMBNAILS).column("thumbnail")
        rival = {
            f"{split}_auroc": review.auroc_by_pixels(good, table, self._defects(table))
            for split, table in tables.items()
            if f"{split}_auroc" in summary
        }
        if rival:
            summary["rivals"] = [{"name": "the nearest good photo's pixels", **rival}]
        table, unseen = self._unseen
        summary["n_suspects"] = review.write_suspects(
            self.task, table.records, unseen, self.checked(), self.photos, folder
        )
        return summary | {"latency_ms": self.latency_ms(network), "warnings": self._advice()}

    def training_quality(self) -> Quality:
        """Let val choose the int8 method, since the memory holds the training photos' own patches."""
        return self.quality()

    def _front(self) -> Front | None:
        """The memory knows even the rounding of the cached pixels, and an enlarged photo without it scores 3% more."""
        how, takes_photo = self.resizing(), self.settings.export.input == "photo"
        return Resize(how.size, how.resample, rounds=True) if takes_photo else super()._front()

    def deployable(self, network: AnomalyNetwork) -> Deployable:
        self._adopt_threshold(network)
        model = super().deployable(network)
        return dataclasses.replace(
            model,
            tolerance=_ROUNDED_TOLERANCE
            if self.settings.export.input == "photo"
            else model.tolerance,
            rounding=lambda inputs: _DISTANCE_ERROR / float(network.head.memory.typical),
            module=network.trunk,
            after=network.head,
            # Rounded activations add to every distance, and so to the false alarms.
            keeps_float_arithmetic=True,
            lowered=lambda kind: for_inference(network.trunk, max(network.trunk.sides)),
        )
