"""The detector's head, in which each cell of each map gives one box."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.dense.network import DenseNetwork, Pyramid

_FIRST_CHANCE = 0.01
_FIRST_REACH = 2.0
"""An untrained cell's box reaches this many cells to each side."""
_MOST_LOG_REACH = 6.0


class Cells(NamedTuple):
    """What each of the P cells of all the maps says. Places are fractions of the image's longer side."""

    corners: Tensor
    """(B,P,4)"""
    presence: Tensor
    """(B,P): the logit of the box being on a thing, and fitting it well."""
    logits: Tensor
    """(B,P,classes): which class that thing is."""
    centres: Tensor
    """(P,2)"""

    def chances(self) -> Tensor:
        """Return the (B,P,classes) scores."""
        return self.presence.sigmoid()[..., None] * self.logits.softmax(2)


class DetectionHead(nn.Module):
    """From the pyramid's maps to `Cells`. All levels share it, so a rare class is learnt at every size."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.reach, self.presence, self.classes = (nn.Linear(width, n) for n in (4, 1, classes))
        for layer, start in (
            (self.reach, _FIRST_REACH),
            (self.presence, _FIRST_CHANCE),
            (self.classes, 1),
        ):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, math.log(start))

    def forward(self, maps: Sequence[Tensor]) -> Cells:
        features = torch.cat([each.flatten(2) for each in maps], 2).transpose(1, 2).float()
        grids = [_grid(int(each.shape[2]), int(each.shape[3]), features.device) for each in maps]
        centres, spacing = torch.cat(grids).split([2, 1], 1)
        with torch.autocast(features.device.type, enabled=False):
            reach = self.reach(features).clamp(max=_MOST_LOG_REACH).exp() * spacing
            presence, logits = self.presence(features)[..., 0], self.classes(features)
        corners = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
        return Cells(corners, presence, logits, centres)


def _grid(rows: int, columns: int, device: torch.device) -> Tensor:
    """Return (rows × columns, 3): each cell's centre, and the distance between cells."""
    side = max(rows, columns)
    lines = ((torch.arange(count, device=device) + 0.5) / side for count in (rows, columns))
    down, across = torch.meshgrid(*lines, indexing="ij")
    return torch.stack([across, down, torch.full_like(down, 1 / side)], 2).reshape(-1, 3)


class DetectorNetwork(DenseNetwork):
    threshold: Tensor

    def __init__(
        self, body: Backbone, channels: Sequence[int], width: int, classes: Sequence[str]
    ) -> None:
        super().__init__(body, Pyramid(channels, width, towers=len(channels)), classes)
        self.head = DetectionHead(width, len(classes))
        self.register_buffer("threshold", torch.zeros(()))
