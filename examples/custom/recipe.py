"""A user's own recipe: a denoiser for photos. See custom.yaml."""

from typing import Any

import torch
from torch import Tensor, nn

from trainmake.recipes.base import Batch, Recipe, Step, to_unit


class Denoiser(Recipe):
    metric, higher_is_better, output = "psnr", True, "clean"

    def build(self, state: dict[str, Tensor] | None) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 3, 3, padding=1)
        )

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"image": to_unit(batch["images"])}

    def error(self, network: nn.Module, batch: Batch) -> Tensor:
        clean = to_unit(batch["images"])
        # The trainer seeds torch for every step, so this noise repeats after a kill.
        noisy = clean + self.settings.recipe_args["noise"] * torch.randn_like(clean)
        return nn.functional.mse_loss(network(noisy), clean)

    def loss(self, network: nn.Module, batch: Batch, step: Step) -> dict[str, Tensor]:
        return {"loss": self.error(network, batch)}

    def validate(self, network: nn.Module, phase: Any) -> dict[str, float]:
        errors = [self.error(network, batch) for batch in self.batches(self.held_out)]
        return {"psnr": float(-10 * torch.stack(errors).mean().log10())}
