from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from trainmake import console
from trainmake.cache.reading import shapes
from trainmake.config.caches import FeatureSpec, Pool
from trainmake.config.models import Phase
from trainmake.decoders import imagefile
from trainmake.errors import UserError
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.base import Batch, PhotoRecipe
from trainmake.recipes.probe.settings import ProbeSettings
from trainmake.tables.rows import Array, Table
from trainmake.targets.classes import ClassTarget
from trainmake.tasks.base import Scored
from trainmake.tasks.classification import review, suspects
from trainmake.tasks.classification.task import Classification
from trainmake.train.weights import State


def _threads_for(features: Array) -> AbstractContextManager[object]:
    """Limit a small fit to one thread, because more threads would slow it down."""
    return threadpool_limits(1 if features.size < 5_000_000 else None)


class _OnImages(nn.Module):
    def __init__(self, backbone: Backbone, pool: Pool, probe: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.pool = pool
        self.probe = probe

    def forward(self, images: Tensor) -> Tensor:
        return self.probe(self.backbone(images).pooled(self.pool))


class Probe(PhotoRecipe[ProbeSettings, Phase, nn.Module, Classification]):
    eval_batch = 1024
    penalty: float
    """The penalty that `fit` chose."""

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"features": batch["pooled"].float()}

    def build(self, state: State | None) -> nn.Module:
        shape = shapes(self.context.inputs["features_train"])["pooled"]
        return nn.Linear(shape[1], len(self.task.classes.names))

    @cached_property
    def _training(self) -> tuple[Table, Array, csr_array, list[str | None]]:
        """The labelled training rows, and their features, labels and groups."""
        train = self.judged("train")
        if len(train) < 2:
            raise UserError(
                f"models.{self.context.name}: the train split has {len(train)} labelled images, and needs at least 2."
            )
        features = train.column("pooled").astype(np.float32)
        groups = [record.get("scene") for record in train.records]
        return train, features, ClassTarget(self.layout).matrix(train.records), groups

    def fit(self) -> tuple[nn.Module, dict[str, Any]]:
        from trainmake.recipes.probe import selection

        train, features, target, groups = self._training
        classes, top_k = self.task.classes, self.settings.top_k
        with _threads_for(features):
            scores = selection.cross_validate(
                features, target, groups, classes, self.settings, self.context.seed
            )
            penalty = max(scores, key=lambda key: scores[key])
            weights, biases = selection.fit(features, target, [penalty], top_k, classes.multilabel)
        network = self.network(
            {"weight": torch.from_numpy(weights[0]), "bias": torch.from_numpy(biases[0])}
        )
        factor = self.task.calibration(self.scored(network, self.held_out))
        for parameter in network.parameters():
            parameter.mul_(factor)
        self.penalty = penalty
        tried = [{"penalty": key, "score": score} for key, score in scores.items()]
        chosen = {"penalty": penalty, "top_k": top_k, "cross_validation": tried}
        return network, {"n_train": len(train), "selection": chosen}

    def report(self, network: nn.Module, folder: Path) -> dict[str, Any]:
        summary, found = super().report(network, folder), self._suspects(folder)
        summary |= found | {"warnings": summary["warnings"] + found["warnings"]}
        backbone = self.context.inputs["features_train"].meta.summary
        parameters = backbone["parameters"] + self.parameters(network)
        for warning in summary["warnings"]:
            console.warn(f"{self.context.name}: {warning}")
        latency = round(backbone["latency_ms"] + summary["latency_ms"], 3)
        return summary | {"with_backbone": {"parameters": parameters, "latency_ms": latency}}

    def embeddings(self, network: nn.Module, table: Table) -> Array:
        return table.column("pooled").astype(np.float32)

    def _suspects(self, folder: Path) -> dict[str, Any]:
        from trainmake.recipes.probe import selection

        train, features, *_ = self._training
        found: dict[int, review.ReviewedPhoto] = {}
        with _threads_for(features):
            for rows, logits in selection.out_of_fold(
                *self._training[1:],
                self.task.classes,
                self.settings,
                self.penalty,
                self.context.seed,
            ):
                part = train.subset(rows.tolist())
                scored = Scored(part.records, part.column("label"), {"logits": logits})
                answers = review.answers(self.task.classes, scored)
                found |= zip(rows.tolist(), answers, strict=True)
        tables = self.held_out_splits().values()
        held_out = np.concatenate([table.column("pooled") for table in tables])
        copies = suspects.near_copies(features, held_out.astype(np.float32))
        records = [record for table in tables for record in table.records]
        return suspects.write(
            [found[row] for row in sorted(found)],
            copies,
            records,
            self.checked(),
            self.photos,
            folder,
        )

    # From photos to outputs, through the backbone

    @cached_property
    def _features(self) -> FeatureSpec:
        return FeatureSpec.model_validate(self.context.inputs["features_train"].meta.settings)

    def resizing(self) -> imagefile.Preprocessing:
        return loading.resizing(self._features)

    def pictures(self, table: Table) -> Array:
        return self.photos.squares(table.records, self.resizing())

    def on_images(self, network: nn.Module) -> nn.Module:
        backbone = loading.of_features(self._features, self.context.inputs, self.context.opened)
        return _OnImages(backbone, self._features.pool, network).to(self.hardware.device).eval()

    @cached_property
    def takes_pictures(self) -> bool:
        return self.settings.export.takes_pictures

    def preprocessing(self) -> dict[str, Any]:
        if self.takes_pictures:
            return super().preprocessing()
        protocol = self.context.inputs["features_train"].meta.summary["protocol"]
        return {"kind": "arrays", "protocol": protocol}
