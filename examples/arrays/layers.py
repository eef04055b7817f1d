"""A module beside the recipe. It is in the fingerprint, so an edit here retrains the model too."""

from torch import nn


def convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, 5, 2, 2), nn.BatchNorm1d(outputs), nn.ReLU())
