"""The network, as the script that trains it defines it."""

from torch import nn


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1))
