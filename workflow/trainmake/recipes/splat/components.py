"""The principal components of some photos: the linear model that a splat starts from, and must beat."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake.recipes.base import to_unit
from trainmake.recipes.splat.network import LATENT

_SEARCH_SIDE = 32
"""The leading components are smooth, so the search for them uses photos reduced to this side."""
_BLOCK_VALUES = 1 << 22


def blocks(pixels: Tensor) -> list[Tensor]:
    """Split (N,S,S,3) uint8 photos into blocks that are small enough to convert to floats."""
    return list(pixels.split(max(_BLOCK_VALUES // pixels[0].numel(), 1)))


@dataclass(frozen=True)
class Components:
    mean: Tensor
    """(3,S,S): the mean photo."""
    axes: Tensor
    """(K,3,S,S), orthonormal. K is 128 unless there are fewer photos or pixels than that."""
    deviations: Tensor
    """(K,): the standard deviation of the photos along each axis."""

    @classmethod
    def fit(cls, pixels: Tensor) -> "Components":
        """Fit the components of (N,S,S,3) uint8 photos, using torch's global random generator."""
        side = min(pixels.shape[1], _SEARCH_SIDE)
        small = torch.cat(
            [F.adaptive_avg_pool2d(to_unit(p), side).flatten(1) for p in blocks(pixels)]
        )
        small -= small.mean(0)
        rank = min(LATENT + 64, *small.shape)
        scores = torch.svd_lowrank(small, rank, niter=3)[0]
        # Weighting the full-size photos by the small copies' scores gives a subspace that holds the
        # components. An exact SVD within that subspace then finds them.
        mean = sum((to_unit(part).sum(0) for part in blocks(pixels)), torch.zeros(())) / len(pixels)
        span, done = torch.zeros(rank, mean.numel()), 0
        for part in blocks(pixels):
            span += scores[done : done + len(part)].T @ (to_unit(part) - mean).flatten(1)
            done += len(part)
        span = torch.linalg.qr(span.T)[0]
        inside = torch.cat([(to_unit(part) - mean).flatten(1) @ span for part in blocks(pixels)])
        _, strengths, turn = torch.linalg.svd(inside, full_matrices=False)
        axes = (turn[:LATENT] @ span.T).reshape(-1, *mean.shape)
        return cls(mean, axes, strengths[:LATENT] / len(pixels) ** 0.5)

    def codes(self, images: Tensor) -> Tensor:
        """Project (B,3,S,S) images in [0,1] onto the axes, giving (B,K)."""
        return (images - self.mean).flatten(1) @ self.axes.flatten(1).T

    def error(self, images: Tensor) -> Tensor:
        """Return the mean squared error of the images' reconstructions, without drawing them."""
        centred = (images - self.mean).flatten(1)
        explained = (centred @ self.axes.flatten(1).T).square().sum()
        return (centred.square().sum() - explained) / centred.numel()

    def to(self, device: torch.device) -> "Components":
        return Components(self.mean.to(device), self.axes.to(device), self.deviations.to(device))

    def reconstruct(self, images: Tensor) -> Tensor:
        return (self.codes(images) @ self.axes.flatten(1)).reshape(images.shape) + self.mean
