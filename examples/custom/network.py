"""A user's own network for the `frames` recipe. See custom.yaml."""

import torch
from torch import Tensor, nn


class Painter(nn.Module):
    """(B,3,h,w) hints and (B,K) states to (B,3,2h,2w) frames."""

    def __init__(self, states: int, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, width, 3, padding=1)
        self.tint = nn.Linear(states, width)
        self.last = nn.Sequential(nn.Conv2d(width, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, hint: Tensor, state: Tensor) -> Tensor:
        values = self.first(hint) + self.tint(state)[:, :, None, None]
        return torch.sigmoid(self.last(torch.relu(values)))


def painter(states: int, width: int = 16) -> nn.Module:
    return Painter(states, width)
