"""How unlike the training photos an input is, from the direction of its pooled features.

The training photos' unit vectors are modelled as a Gaussian with a few principal axes, and one variance
for all the other directions (probabilistic PCA). Novelty is the squared Mahalanobis distance over the
vectors' width, so a typical training photo scores about 1.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ROWS = 2048
"""The most training photos that are fitted."""
_AXES = 64
_LEAST_NOISE = 0.01
"""The least variance off the axes, as a share of the mean variance. It bounds the effect of rounding."""
_LEAST_SPREAD = 1e-4
"""The same as a sum over all directions, for a network that gives every photo nearly the same vector."""


class Novelty(nn.Module):
    """(B,D) pooled features to (B,) distances."""

    centre: Tensor
    axes: Tensor
    scale: Tensor

    def __init__(self, centre: Tensor, axes: Tensor, scale: Tensor) -> None:
        """Each of the (D,K) `axes` is shortened to the share of a distance along it that is ordinary."""
        super().__init__()
        for name, values in (("centre", centre), ("axes", axes), ("scale", scale)):
            self.register_buffer(name, values.clone())

    @classmethod
    def fitted(cls, features: Tensor) -> "Novelty":
        vectors = F.normalize(features.cpu().double())
        (rows, width), centre = vectors.shape, vectors.mean(0)
        variances, axes = torch.linalg.eigh(torch.cov(vectors.T, correction=0))
        others = width - min(_AXES, max(min(rows, width) // 4, 1))
        noise = max(
            variances[:others].mean(),
            _LEAST_NOISE * variances.mean(),
            torch.tensor(_LEAST_SPREAD / width),
        )
        ordinary = 1 - noise / variances[others:].clamp_min(noise)
        parts = centre, (axes[:, others:] * ordinary.sqrt()).contiguous(), 1 / (noise * width)
        return cls(*(each.float() for each in parts)).to(features.device)

    def forward(self, features: Tensor) -> Tensor:
        length = features.square().sum(1, keepdim=True).clamp_min(1e-24).sqrt()
        offsets = features / length - self.centre
        return (offsets.square().sum(1) - (offsets @ self.axes).square().sum(1)) * self.scale
