"""The detector's network: a trunk that is worth quantising, and a small head that stays in float."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.finetuning.network import Bodied
from trainmake.train.weights import State

_FIRST_CHANCE = 0.01
_FIRST_REACH = 2.0
"""An untrained cell's box reaches this many cells to each side."""
_MOST_LOG_REACH = 6.0


class Cells(NamedTuple):
    """What each of the P cells of all the maps says. Places are fractions of the image's side."""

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


def _layer(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Pyramid(nn.Module):
    """Gives each of a backbone's maps what the coarser ones know, and brings all to one width."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.narrowing = nn.ModuleList(_layer(each, width, 1) for each in channels)
        self.mixing = nn.ModuleList(_layer(width, width, 3).append(nn.ReLU()) for _ in channels)
        self.towers = nn.ModuleList(_layer(width, width, 3).append(nn.ReLU()) for _ in channels)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        found, coarser = [], None
        for level in reversed(range(len(maps))):
            mixed = self.narrowing[level](maps[level])
            if coarser is not None:
                mixed = mixed + F.interpolate(coarser, [int(n) for n in mixed.shape[2:]])
            coarser = self.mixing[level](mixed)
            found.append(self.towers[level](coarser))
        return tuple(found)


class Head(nn.Module):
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
        grids = [_grid(int(each.shape[2]), features.device) for each in maps]
        centres, spacing = torch.cat(grids).split([2, 1], 1)
        with torch.autocast(features.device.type, enabled=False):
            reach = self.reach(features).clamp(max=_MOST_LOG_REACH).exp() * spacing
            presence, logits = self.presence(features)[..., 0], self.classes(features)
        corners = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], 2)
        return Cells(corners, presence, logits, centres)


def _grid(side: int, device: torch.device) -> Tensor:
    """Return (side²,3): each cell's centre, and the distance between cells."""
    line = (torch.arange(side, device=device) + 0.5) / side
    down, across = torch.meshgrid(line, line, indexing="ij")
    return torch.stack([across, down, torch.full_like(down, 1 / side)], 2).reshape(-1, 3)


class Trunk(nn.Module):
    """From (B,3,S,S) images in [0,1] to the pyramid's maps."""

    def __init__(self, body: nn.Module, pyramid: Pyramid) -> None:
        super().__init__()
        self.body, self.pyramid = body, pyramid

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        tokens = self.body(images)
        return self.pyramid([*tokens.earlier, tokens.patches])


class Network(Trunk, Bodied):
    threshold: Tensor
    class_names: Tensor

    def __init__(
        self, body: Backbone, channels: Sequence[int], width: int, classes: Sequence[str]
    ) -> None:
        super().__init__(body, Pyramid(channels, width))
        self.head = Head(width, len(classes))
        self.register_buffer("threshold", torch.zeros(()))
        names = list(json.dumps(list(classes)).encode())
        self.register_buffer("class_names", torch.tensor(names, dtype=torch.uint8))

    def trunk(self) -> Trunk:
        return Trunk(self.body, self.pyramid)

    def adapted(self, state: State) -> State:
        """Fit an earlier detector's weights to this one's classes. Those that both have keep their rows."""
        if "class_names" not in state or "head.classes.bias" not in state:
            return state
        earlier, ours = (
            json.loads(bytes(s["class_names"].tolist())) for s in (state, self.state_dict())
        )
        adapted = state | {"class_names": self.class_names}
        for key, fresh in self.head.classes.state_dict(prefix="head.classes.").items():
            if state[key].shape[1:] == fresh.shape[1:]:
                pairs = zip(ours, fresh, strict=True)
                rows = [state[key][earlier.index(n)] if n in earlier else row for n, row in pairs]
                adapted[key] = torch.stack(rows)
        return adapted
