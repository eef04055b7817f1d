"""A vector for each patch of a photo, from the middle of a pretrained network, as in PatchCore (Roth et al., 2022)."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.export.int8 import levels
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Backbone
from trainmake.tables import canvas

_STRIDES = range(8, 17)
"""Coarser maps tell ImageNet's classes apart, and overlook small flaws."""


class PatchTrunk(nn.Module):
    """From (B,3,H,W) images in [0,1] to (B,d,h,w) maps, the finest first."""

    def __init__(self, backbone: Backbone, size: canvas.Size) -> None:
        super().__init__()
        self.backbone, (width, height), patch = backbone, canvas.sides(size), backbone.patch or 1
        if backbone.fixed_size:
            width = height = max(width, height)
        self.sides = [patch * round(side / patch) for side in (height, width)]
        """The height and the width that the network runs at."""

    @classmethod
    def load(cls, folder: Path, size: canvas.Size, stages: int | None) -> "PatchTrunk":
        """Load a published network, with its weights rounded to 8 bits."""
        side = max(canvas.sides(size))
        backbone = loading.from_folder(folder, side, stages=stages, pyramid=_STRIDES)
        trunk = cls(backbone, size)
        loading.trial_tokens(backbone, max(trunk.sides))
        backbone.drop_unused(max(trunk.sides))
        # Rounding them only on export would move every new patch away from the stored ones.
        for layer in (
            each for each in backbone.modules() if isinstance(each, nn.Conv2d | nn.Linear)
        ):
            layer.weight.data = torch.from_numpy(levels.rounded(layer.weight.detach().numpy()))
        return trunk.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if [int(side) for side in images.shape[2:]] != self.sides:
            images = F.interpolate(images, self.sides, mode="bilinear")
        tokens = self.backbone(images)
        if tokens.patches.ndim == 4:
            return *tokens.earlier, tokens.patches
        grid = (side // (self.backbone.patch or 1) for side in self.sides)
        return (tokens.patches.transpose(1, 2).reshape(-1, int(tokens.patches.shape[2]), *grid),)


class PatchEmbedding(nn.Module):
    """From a trunk's maps to (B,h,w,D) vectors of length 1, on the coarsest map's grid."""

    def __init__(self, trunk: PatchTrunk) -> None:
        super().__init__()
        self.smooths = (
            not trunk.backbone.patch
        )  # a transformer's tokens already know their surroundings

    def forward(self, *maps: Tensor) -> Tensor:
        grid, parts = (int(maps[-1].shape[2]), int(maps[-1].shape[3])), []
        for each in maps:
            smooth = F.avg_pool2d(each, 3, 1, 1) if self.smooths else each
            is_finer = tuple(map(int, each.shape[2:])) != grid
            vectors = (F.adaptive_avg_pool2d(smooth, grid) if is_finer else smooth).permute(
                0, 2, 3, 1
            )
            parts.append(
                vectors * (len(maps) * (vectors * vectors).sum(3, keepdim=True) + 1e-6).rsqrt()
            )
        return torch.cat(parts, 3)
