"""All that trainmake needs to export given weights. See import.yaml."""

import torch
from model import network
from torch import Tensor, nn

from trainmake.recipes.base import Recipe


class Imported(Recipe):
    output = "sine"

    def build(self, state: dict[str, Tensor] | None) -> nn.Module:
        return network()

    def example_inputs(self) -> dict[str, Tensor]:
        return {"angle": torch.linspace(-3, 3, 8)[:, None]}
