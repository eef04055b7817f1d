from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from trainmake.cache.engine import open_table
from trainmake.data.rows import Table
from trainmake.errors import UserError
from trainmake.recipes.base import Batch
from trainmake.recipes.classes import labelled
from trainmake.recipes.classifying import Classifying
from trainmake.recipes.probe.settings import ProbeSettings
from trainmake.train.weights import State


class Probe(Classifying[ProbeSettings]):
    eval_batch = 1024

    @cached_property
    def layout(self) -> dict[str, Any]:
        return self.context.inputs["features_train"].json("layout.json")

    def table(self, split: str) -> Table:
        return self.classes.label(open_table(self.context.inputs[f"features_{split}"]))

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"features": batch["pooled"].float()}

    def build(self, state: State | None) -> nn.Module:
        shape = self.context.inputs["features_train"].meta.files["pooled.npy"].shape or []
        return nn.Linear(shape[1], len(self.classes.ids))

    def fit(self) -> tuple[nn.Module, dict[str, Any]]:
        from trainmake.recipes.probe import selection

        if len(train := labelled(self.table("train"))) < 2:
            raise UserError(
                f"models.{self.context.name}: the train split has {len(train)} labelled images, and needs at least 2."
            )
        rows = train.take(np.arange(len(train)))
        features, target = rows["pooled"].astype(np.float32), rows["target"]
        # Threads cost small fits more than they give.
        with threadpool_limits(1 if features.size < 5_000_000 else None):
            scores = selection.cross_validate(
                features, target, self.classes, self.settings, self.context.seed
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
