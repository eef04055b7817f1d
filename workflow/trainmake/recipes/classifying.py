"""What the probe and its students share: how they are judged and exported."""

import dataclasses
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from trainmake.data import sheets
from trainmake.data.labels import labelled
from trainmake.data.rows import Array, Table
from trainmake.errors import UserError
from trainmake.export.deployable import Deployable, Quality
from trainmake.recipes.base import Context, Recipe, SettingsT
from trainmake.recipes.classes import Classes
from trainmake.train.task import PhaseT


class Classifying(Recipe[SettingsT, PhaseT]):
    higher_is_better = True
    output = "logits"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.classes = Classes.of(self.layout)
        self.metric = self.classes.metric

    def judged(self, split: str) -> Table:
        return labelled(self.table(split))

    @cached_property
    def held_out(self) -> Table:
        if not len(table := self.judged("val")):
            raise UserError(
                f"models.{self.context.name}: no labelled image is held out, so it cannot be judged. Add photos or raise `val_fraction`."
            )
        return table

    def held_out_column(self, name: str) -> Array:
        return self.held_out.only(name).take(np.arange(len(self.held_out)))[name]

    def _logits(self, network: nn.Module) -> Array:
        return (
            torch.cat([self.predict(network, batch) for batch in self.batches(self.held_out)])
            .cpu()
            .numpy()
        )

    def validate(self, network: nn.Module, phase: PhaseT | None) -> dict[str, float]:
        return {
            self.metric: self.classes.score(self.held_out_column("label"), self._logits(network))
        }

    def report(self, network: nn.Module, folder: Path) -> dict[str, Any]:
        return self.classes.report(self.held_out_column("label"), self._logits(network), folder) | {
            "latency_ms": self.latency_ms(network)
        }

    def quality(self) -> Quality:
        inputs = self.arrays(self.held_out, len(self.held_out))
        label = self.held_out_column("label")[
            sheets.spread(len(self.held_out), len(next(iter(inputs.values()))))
        ]
        return Quality(
            name=self.metric,
            inputs=inputs,
            score=lambda logits: self.classes.score(label, logits),
            max_loss=0.01,
        )

    def deployable(self, network: nn.Module) -> Deployable:
        model = super().deployable(network)
        return dataclasses.replace(
            model,
            metadata=model.metadata | self.classes.metadata(),
            opencv="network" not in self.context.inputs,
        )
