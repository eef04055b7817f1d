"""The student of a localisation model: a light encoder-decoder of depthwise convolutions."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake import console
from trainmake.recipes.base import Batch, Step
from trainmake.recipes.distill.settings import DistillPhase, DistillSettings
from trainmake.recipes.dloc.base import MapRecipe
from trainmake.tables.rows import Array, Table
from trainmake.train.weights import State


def _separable(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class MapNet(nn.Module):
    """(B,A,H,W) to (B,1,H,W). The maps are halved until small, so that the receptive field covers them."""

    def __init__(self, access_points: int, height: int, width: int, channels: int) -> None:
        super().__init__()
        self.sizes = [(height, width), ((height + 1) // 2, (width + 1) // 2)]
        while max(self.sizes[-1]) > 8:
            self.sizes.append(((self.sizes[-1][0] + 1) // 2, (self.sizes[-1][1] + 1) // 2))
        widths = [min(2 << level, 6) * channels for level in range(len(self.sizes) - 1)]
        steps = list(itertools.pairwise(widths))
        first = nn.Conv2d(access_points, widths[0], 5, 2, 2, bias=False)
        self.stem = nn.Sequential(first, nn.BatchNorm2d(widths[0]), nn.ReLU())
        self.down = nn.ModuleList(
            _separable(fine, coarse, 2) + _separable(coarse, coarse) for fine, coarse in steps
        )
        self.narrow = nn.ModuleList(_separable(coarse, fine) for fine, coarse in steps)
        self.up = nn.ModuleList(_separable(fine, fine) for fine, _ in steps)
        self.head = nn.Conv2d(widths[0], 1, 3, 1, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -4)  # a map is nearly all zero

    def forward(self, features: Tensor) -> Tensor:
        levels = [self.stem(features)]
        for down in self.down:
            levels.append(down(levels[-1]))
        values = levels.pop()
        for level in reversed(range(len(levels))):
            values = self.up[level](
                levels[level] + self._enlarge(self.narrow[level](values), level + 1)
            )
        return torch.sigmoid(self._enlarge(self.head(values), 0))

    def _enlarge(self, values: Tensor, level: int) -> Tensor:
        return F.interpolate(values, self.sizes[level], mode="bilinear", align_corners=True)


class MapStudent(MapRecipe[DistillSettings, DistillPhase]):
    def table(self, split: str) -> Table:
        return super().table(split).only("features", "location", "outputs")

    def build(self, state: State | None) -> nn.Module:
        access_points, height, width = self.layout["arrays"]["features"]["shape"]
        return MapNet(access_points, height, width, self.settings.width or 16).to(
            memory_format=self.hardware.layout
        )

    def loss(self, network: nn.Module, batch: Batch, step: Step[DistillPhase]) -> dict[str, Tensor]:
        location = self.predict(network, batch)
        labels = F.mse_loss(location, batch["location"])
        teacher = F.mse_loss(location, batch["outputs"].float())
        loss = step.phase.alpha * labels + (1 - step.phase.alpha) * teacher
        return {"loss": loss, "labels": labels, "teacher": teacher}

    def shown(self, network: nn.Module, batch: Batch) -> list[Tensor]:
        return [*super().shown(network, batch), batch["outputs"]]

    def rivals(self) -> dict[str, Array]:
        return super().rivals() | {"its teacher": self.errors(lambda batch: batch["outputs"])}

    def report(self, network: nn.Module, folder: Path) -> dict[str, Any]:
        summary = super().report(network, folder)
        teacher_error = float(np.median(self.errors(lambda batch: batch["outputs"])))
        summary |= self.beside_teacher(network, summary, teacher_error)
        student, teacher, _ = summary["comparison"]
        if 4 * student["parameters"] > teacher["parameters"]:
            console.warn(
                f"{self.context.name} has more than a quarter of its teacher's parameters. Lower `width`."
            )
        return summary
