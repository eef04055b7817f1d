"""Finding samples that copy a training photo or its mirror image.

A soft sample is fairly near to many photos, so nearness alone proves nothing. A copy is much nearer
to one photo than to the next nearest. Pictures are compared as thumbnails, so blur hides no copy.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

_SIDE = 16
_NEIGHBOURS = 10
_COPY_CLOSENESS = 1 / 3


def _thumbnails(images: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(images.cpu(), _SIDE).flatten(1)


@dataclass(frozen=True)
class Neighbours:
    nearest: Tensor
    """(N,): the position of each sample's nearest photo."""
    closeness: Tensor
    """(N,): a sample's distance from that photo, over its mean distance from the next nearest."""

    @classmethod
    def among(cls, photos: Iterable[Tensor], samples: Tensor) -> "Neighbours":
        """Search batches of (B,3,S,S) photos for the neighbours of (N,3,S,S) samples."""
        views = torch.stack([_thumbnails(samples), _thumbnails(samples.flip(3))])
        distances = torch.empty(len(samples), 0)
        positions, seen = distances.long(), 0
        for batch in photos:
            new = torch.arange(seen, seen + len(batch)).expand(len(samples), -1)
            seen += len(batch)
            distances = torch.cat([distances, torch.cdist(views, _thumbnails(batch)).amin(0)], 1)
            distances, order = distances.topk(min(_NEIGHBOURS, seen), largest=False)
            positions = torch.cat([positions, new], 1).gather(1, order)
        closeness = distances[:, 0] / distances[:, 1:].mean(1)
        # With one photo, or photos that are all alike, there is nothing to compare with.
        return cls(positions[:, 0], closeness.nan_to_num(1))

    def copied_share(self) -> float:
        return float((self.closeness < _COPY_CLOSENESS).float().mean())
