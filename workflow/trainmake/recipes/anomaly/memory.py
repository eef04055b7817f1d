"""The memory of good patches, and how far a photo's patches lie from it.

A greedy coreset keeps rare patches, which random ones would miss. One step of k-means then moves each to
the middle of those that it stands for. That also makes a memory without some photos cheap to work out.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from trainmake.export.int8 import levels
from trainmake.recipes.base.pooling import top_mean

_PROJECTED = 48
"""The coreset is chosen in this many random directions, which keep distances nearly as they are."""
_SCORED_SHARE = 0.02
"""A photo's score is the mean distance of this share of its patches, the furthest."""
_BLOCK = 2048


def coreset(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return the positions of `count` of the (P,D) points, each the furthest from those before it."""
    small = points @ torch.randn(points.shape[1], _PROJECTED, generator=generator).to(points)
    lengths = small.square().sum(1)
    nearest, chosen = torch.full_like(lengths, math.inf), [0]
    for _ in range(min(count, len(points)) - 1):
        last = chosen[-1]
        nearest = torch.minimum(
            nearest, torch.addmv(lengths + lengths[last], small, small[last], alpha=-2)
        )
        chosen.append(int(nearest.argmax()))
    return torch.tensor(chosen, device=points.device)


class Clusters(NamedTuple):
    points: Tensor
    """(P,D)"""
    numbers: Tensor
    """(P,): the cluster of each point."""

    @classmethod
    def of(cls, points: Tensor, count: int, generator: torch.Generator) -> Self:
        seeds = points[coreset(points, count, generator)]
        return cls(points, torch.cat([(part @ seeds.T).argmax(1) for part in points.split(_BLOCK)]))

    def centres(self, is_used: Tensor | slice = slice(None)) -> Tensor:
        """Return the (K,D) means of the used points, for the clusters that have any."""
        _, numbers, counts = self.numbers[is_used].unique(return_inverse=True, return_counts=True)
        sums = self.points.new_zeros(len(counts), self.points.shape[1])
        return sums.index_add_(0, numbers, self.points[is_used]) / counts[:, None]


class Memory(nn.Module):
    """From (B,h,w,D) patches of length 1 to `score`, `heatmap` and `decision`.

    The squared distances to all (K,D) centres, with a minus sign, are one linear layer. The centres
    are rounded to 8 bits, so that the threshold holds for an int8 file too.
    """

    typical: Tensor
    """The distances are divided by this, so that a typical good photo scores 1."""
    threshold: Tensor

    def __init__(self, centres: Tensor) -> None:
        super().__init__()
        centres = torch.from_numpy(levels.rounded(centres.cpu().numpy())).to(centres.device)
        self.weight = nn.Parameter(2 * centres, requires_grad=False)
        self.bias = nn.Parameter(-1 - centres.square().sum(1), requires_grad=False)
        self.register_buffer("typical", centres.new_ones(()))
        self.register_buffer("threshold", centres.new_zeros(()))

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, columns, width = map(int, patches.shape[1:])
        nearness = nn.functional.linear(
            patches.reshape(-1, rows * columns, width), self.weight, self.bias
        )
        distances = (nearness.amax(2) / -self.typical).relu()
        score = top_mean(distances, math.ceil(_SCORED_SHARE * rows * columns))
        return score, distances.reshape(-1, rows, columns), (score >= self.threshold).long()
