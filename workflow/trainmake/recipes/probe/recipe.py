from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from trainmake.data import labels
from trainmake.errors import UserError
from trainmake.recipes.base import Batch
from trainmake.recipes.classifying import Classifying
from trainmake.recipes.probe.settings import ProbeSettings
from trainmake.train.weights import State


class Probe(Classifying[ProbeSettings]):
    eval_batch = 1024

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"features": batch["pooled"].float()}

    def build(self, state: State | None) -> nn.Module:
        shape = self.context.inputs["features_train"].meta.files["pooled.npy"].shape or []
        return nn.Linear(shape[1], len(self.classes.names))

    def fit(self) -> tuple[nn.Module, dict[str, Any]]:
        from trainmake.recipes.probe import selection

        if len(train := labels.labelled(self.table("train"))) < 2:
            raise UserError(
                f"models.{self.context.name}: the train split has {len(train)} labelled images, and needs at least 2."
            )
        features = train.only("pooled").take(np.arange(len(train)))["pooled"].astype(np.float32)
        target = labels.matrix(train.records, self.layout)
        groups = [record.get("group") for record in train.records]
        # Threads cost small fits more than they give.
        with threadpool_limits(1 if features.size < 5_000_000 else None):
            scores = selection.cross_validate(
                features, target, groups, self.classes, self.settings, self.context.seed
            )
            penalty = max(scores, key=lambda key: scores[key])
            weights, biases = selection.fit(
                features, target, [penalty], self.settings.top_k, multilabel=self.classes.multilabel
            )
        network = self.network(
            {"weight": torch.from_numpy(weights[0]), "bias": torch.from_numpy(biases[0])}
        )
        tried = [{"penalty": key, "score": score} for key, score in scores.items()]
        return network, {
            "n_train": len(train),
            "selection": {
                "penalty": penalty,
                "top_k": self.settings.top_k,
                "cross_validation": tried,
            },
        }

    def report(self, network: nn.Module, folder: Path) -> dict[str, Any]:
        summary, backbone = (
            super().report(network, folder),
            self.context.inputs["features_train"].meta.summary,
        )
        parameters = backbone["parameters"] + sum(
            parameter.numel() for parameter in network.parameters()
        )
        return summary | {
            "with_backbone": {
                "parameters": parameters,
                "latency_ms": round(backbone["latency_ms"] + summary["latency_ms"], 3),
            }
        }

    def preprocessing(self) -> dict[str, Any]:
        return {
            "kind": "arrays",
            "protocol": self.context.inputs["features_train"].meta.summary["protocol"],
        }
