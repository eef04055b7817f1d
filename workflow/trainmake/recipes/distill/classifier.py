"""A classifier's student under its first name: the built-in network, with the first release's views."""

import torch
from torch import Tensor, nn

from trainmake.recipes.base import Batch, Step, to_unit
from trainmake.recipes.classifier.learning import Loss
from trainmake.recipes.classifier.network import convolutions
from trainmake.recipes.classifying import Classifying
from trainmake.recipes.distill.settings import DistillPhase, DistillSettings
from trainmake.tables.rows import Table
from trainmake.tables.targets import labelled
from trainmake.train.weights import State


def mirror_and_shift(pixels: Tensor) -> Tensor:
    """(B,S,S,3): each photo moves by up to an eighth of its side, its edge repeated."""
    count, size, device = len(pixels), pixels.shape[1], pixels.device
    shifts = torch.randint(-(size // 8), size // 8 + 1, (2, count, 1), device=device)
    y, x = (torch.arange(size, device=device) + shifts).clamp(0, size - 1)
    x = torch.where(torch.rand(count, 1, device=device) < 0.5, size - 1 - x, x)
    return pixels[torch.arange(count, device=device)[:, None, None], y[:, :, None], x[:, None, :]]


class ClassifierStudent(Classifying[DistillSettings, DistillPhase]):
    def training_rows(self, phase: DistillPhase) -> Table:
        return labelled(self.table("train")) if phase.alpha == 1 else self.table("train")

    def build(self, state: State | None) -> nn.Module:
        width = self.settings.width or 24
        layers = convolutions(width).append(nn.Linear(8 * width, len(self.classes.names)))
        return nn.Sequential(layers).to(memory_format=self.hardware.layout)

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"image": to_unit(batch["images"])}

    def loss(self, network: nn.Module, batch: Batch, step: Step[DistillPhase]) -> dict[str, Tensor]:
        phase = step.phase
        logits = self.predict(
            network, {"images": mirror_and_shift(batch["images"])} if phase.augment else batch
        )
        return Loss(self.classes.multilabel, phase.alpha, phase.temperature)(
            logits, batch, batch["outputs"]
        )
