"""The segmenter's head, which gives each cell of the finest map a logit for each class."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.dense.network import DenseNetwork, Pyramid


class SegmentationHead(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.classes = nn.Conv2d(width, classes, 1)

    def forward(self, maps: Tensor, side: int) -> Tensor:
        """Return (B,classes,side,side) logits."""
        with torch.autocast(maps.device.type, enabled=False):
            logits = self.classes(maps.float()).contiguous()
            return F.interpolate(logits, (side, side), mode="bilinear")


class SegmenterNetwork(DenseNetwork):
    def __init__(
        self, body: Backbone, channels: Sequence[int], width: int, classes: Sequence[str]
    ) -> None:
        super().__init__(body, Pyramid(channels, width, towers=1, enlarging="bilinear"), classes)
        self.head = SegmentationHead(width, len(classes))


class FinalMask(nn.Module):
    """From the trunk's maps to a (B,S,S) uint8 mask, or to a photo's (1,H,W), given its rows and columns.

    The classes are chosen before the mask is enlarged, so a large photo costs a byte for each pixel.
    """

    def __init__(self, head: SegmentationHead, side: int) -> None:
        super().__init__()
        self.head, self.side = head, side

    def forward(self, maps: Tensor, *places: Tensor) -> Tensor:
        mask = self.head(maps, self.side).argmax(1).to(torch.uint8)
        if not places:
            return mask
        rows, columns = places
        return mask.index_select(2, columns).index_select(1, rows)
