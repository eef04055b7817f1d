"""A classifier's student for `distill`: the built-in network, trained on mirrored and shifted photos."""

import torch
from torch import Tensor, nn

from trainmake.recipes.base import Batch, PhotoRecipe, Step
from trainmake.recipes.classifier.loss import Loss
from trainmake.recipes.distill.settings import DistillPhase, DistillSettings
from trainmake.recipes.finetuning.network import convolutions
from trainmake.tables.rows import Table
from trainmake.tasks.classification.task import Classification
from trainmake.train.weights import State


def mirror_and_shift(pixels: Tensor, *, flips: bool) -> Tensor:
    """Randomly mirror (B,S,S,3) photos and shift them by up to an eighth of the side, repeating the edge."""
    count, size, device = len(pixels), pixels.shape[1], pixels.device
    shifts = torch.randint(-(size // 8), size // 8 + 1, (2, count, 1), device=device)
    y, x = (torch.arange(size, device=device) + shifts).clamp(0, size - 1)
    x = torch.where(torch.rand(count, 1, device=device) < 0.5 * flips, size - 1 - x, x)
    return pixels[torch.arange(count, device=device)[:, None, None], y[:, :, None], x[:, None, :]]


class ClassifierStudent(PhotoRecipe[DistillSettings, DistillPhase, nn.Module, Classification]):
    teacher_is_rival = True

    def training_rows(self, phase: DistillPhase) -> Table:
        return self.judged("train") if phase.alpha == 1 else self.table("train")

    def build(self, state: State | None) -> nn.Module:
        width = self.settings.width or 24
        layers = convolutions(width).append(nn.Linear(8 * width, len(self.task.classes.names)))
        return nn.Sequential(layers).to(memory_format=self.hardware.layout)

    def loss(self, network: nn.Module, batch: Batch, step: Step[DistillPhase]) -> dict[str, Tensor]:
        phase = step.phase
        logits = self.predict(
            network,
            {"images": mirror_and_shift(batch["images"], flips=phase.flips is True)}
            if phase.augment
            else batch,
        )
        return Loss(self.task.classes.multilabel, phase.alpha, phase.temperature)(
            logits, batch, batch["outputs"]
        )
