"""A user's own recipe on arrays: `x` holds signals, and `y` their class numbers. See arrays.yaml."""

from typing import Any

import torch
from layers import convolution
from torch import Tensor, nn

from trainmake.recipes.base import Batch, Recipe, Step


class Shapes(Recipe):
    metric = "accuracy"
    higher_is_better = True
    output = "logits"

    def build(self, state: dict[str, Tensor] | None) -> nn.Module:
        return nn.Sequential(
            nn.Unflatten(1, (1, -1)),
            convolution(1, 16),
            convolution(16, 32),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
            nn.Linear(32, self.settings.recipe_args["classes"]),
        )

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"signal": batch["x"].float()}

    def loss(self, network: nn.Module, batch: Batch, step: Step) -> dict[str, Tensor]:
        return {
            "loss": nn.functional.cross_entropy(self.predict(network, batch), batch["y"].long())
        }

    def validate(self, network: nn.Module, phase: Any) -> dict[str, float]:
        right = [
            self.predict(network, batch).argmax(1) == batch["y"]
            for batch in self.batches(self.held_out)
        ]
        return {"accuracy": float(torch.cat(right).float().mean())}
