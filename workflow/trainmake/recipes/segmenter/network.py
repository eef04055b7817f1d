"""The segmenter's head, which gives each cell of the finest map a logit for each class."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.dense.decision import Decision
from trainmake.recipes.dense.network import DenseNetwork, Pyramid, Trunk
from trainmake.tables import canvas


class SegmentationHead(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.classes = nn.Conv2d(width, classes, 1)

    def forward(self, maps: Tensor, size: canvas.Size) -> Tensor:
        """Return (B,classes,H,W) logits at that size."""
        with torch.autocast(maps.device.type, enabled=False):
            logits = self.classes(maps.float()).contiguous()
            return F.interpolate(logits, canvas.sides(size)[::-1], mode="bilinear")


class SegmenterNetwork(DenseNetwork):
    def __init__(
        self, body: Backbone, channels: Sequence[int], width: int, classes: Sequence[str]
    ) -> None:
        super().__init__(body, Pyramid(channels, width, towers=1, enlarging="bilinear"), classes)
        self.head = SegmentationHead(width, len(classes))


class FinalMask(nn.Module):
    """From the trunk's maps to the canvas's (B,H,W) uint8 mask, or to a photo's, given its rows and columns.

    The classes are chosen before the mask is enlarged, so a large photo costs a byte for each pixel.
    """

    def __init__(self, head: SegmentationHead, size: canvas.Size) -> None:
        super().__init__()
        self.head, self.size = head, size

    def forward(self, maps: Tensor, *places: Tensor) -> Tensor:
        mask = self.head(maps, self.size).argmax(1).to(torch.uint8)
        if not places:
            return mask
        rows, columns = places
        return mask.index_select(2, columns).index_select(1, rows)


def shown_cells(images: Tensor, maps: Tensor) -> Tensor:
    """Return (B,h,w), which is 0 for the maps' cells in a row or a column that is all black.

    Nothing is learnt on a canvas's padding, and a file that takes a canvas is not told where that is.
    """
    (rows, columns), brightest = map(int, maps.shape[2:]), images.amax(1, keepdim=True)
    cells = F.max_pool2d(
        brightest, (int(images.shape[2]) // rows, int(images.shape[3]) // columns)
    )[:, 0]
    return torch.minimum(cells.amax(2, keepdim=True), cells.amax(1, keepdim=True))


class LocatingTrunk(Trunk):
    """Also returns which cells show the photo."""

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        (maps,) = super().forward(images)
        return maps, shown_cells(images, maps)


class DecidedMask(nn.Module):
    """From what `LocatingTrunk` gives, and any rows and columns, to `mask`, `score` and `decision`."""

    def __init__(self, mask: FinalMask, decision: Decision) -> None:
        super().__init__()
        self.mask, self.decision = mask, decision

    def decided(self, maps: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
        return self.decision.of_cells(self.mask.head.classes(maps.float()), shown)

    def forward(self, maps: Tensor, shown: Tensor, *places: Tensor) -> tuple[Tensor, ...]:
        return self.mask(maps, *places), *self.decided(maps, shown)
