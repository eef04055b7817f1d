"""A probe's student: a small convolutional classifier."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.data.labels import labelled
from trainmake.data.rows import Table
from trainmake.recipes.base import Batch, Step, to_unit
from trainmake.recipes.classifying import Classifying
from trainmake.recipes.distill.settings import DistillPhase, DistillSettings
from trainmake.recipes.distill.teacher import side_by_side
from trainmake.train.weights import State


def convnet(classes: int, width: int) -> nn.Module:
    layers, channels = nn.Sequential(), 3
    for factor, stride in ((1, 2), (2, 2), (2, 1), (4, 2), (4, 1), (8, 2)):
        layers.extend(
            nn.Sequential(
                nn.Conv2d(channels, factor * width, 3, stride, 1, bias=False),
                nn.BatchNorm2d(factor * width),
                nn.ReLU(),
            )
        )
        channels = factor * width
    layers.extend(
        nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
    )
    return nn.Sequential(layers).to(memory_format=torch.channels_last)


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
        return convnet(len(self.classes.names), self.settings.width or 24)

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"image": to_unit(batch["images"])}

    def _target(self, label: Tensor) -> Tensor:
        """(B,classes) of zeros and ones."""
        if self.classes.multilabel:
            return label
        return (
            label[:, None] == torch.arange(len(self.classes.names), device=label.device)
        ).float()

    def _cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.classes.multilabel:
            return F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(1)
        return F.cross_entropy(logits, target, reduction="none")

    def loss(self, network: nn.Module, batch: Batch, step: Step[DistillPhase]) -> dict[str, Tensor]:
        phase = step.phase
        logits = self.predict(
            network, {"images": mirror_and_shift(batch["images"])} if phase.augment else batch
        )
        teacher = batch["outputs"].float() / phase.temperature
        soft = teacher.sigmoid() if self.classes.multilabel else teacher.softmax(1)
        # Softening shrinks the gradient by the temperature's square.
        from_teacher = self._cross_entropy(logits / phase.temperature, soft) * phase.temperature**2
        from_labels, share = (
            self._cross_entropy(logits, self._target(batch["label"])),
            phase.alpha * batch["labelled"],
        )
        loss = (share * from_labels + (1 - share) * from_teacher).mean()
        return {
            "loss": loss,
            "labels": (from_labels * batch["labelled"]).mean(),
            "teacher": from_teacher.mean(),
        }

    def report(self, network: nn.Module, folder: Path) -> dict[str, Any]:
        summary = super().report(network, folder)
        teacher = self.classes.score(self.held_out_column("label"), self.held_out_column("outputs"))
        return summary | side_by_side(self.context, summary, network, teacher)
