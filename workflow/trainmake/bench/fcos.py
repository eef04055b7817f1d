"""The plain detector to compare with: torchvision's FCOS on the same backbone, trained on whole photos."""

from collections import OrderedDict

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork

from trainmake.bench import plain_loop
from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.base import Batch, to_unit
from trainmake.recipes.detector.recipe import Detector
from trainmake.tables.boxes import CLASS, CORNERS
from trainmake.tables.rows import NamedArrays, Table, concatenated

_RATES = 1e-3, 1e-3
_DETECTIONS = 100


class _Features(nn.Module):
    def __init__(self, body: Backbone, channels: list[int], width: int) -> None:
        super().__init__()
        self.body, self.out_channels = body, width
        self.pyramid = FeaturePyramidNetwork(channels, width)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        tokens = self.body(images)
        maps = enumerate([*tokens.earlier, tokens.patches])
        return self.pyramid(OrderedDict((str(level), each) for level, each in maps))


def _built(recipe: Detector) -> nn.Module:
    """Return FCOS with the recipe's backbone, size and width. At its own 256 channels it takes 20 MB."""
    (body, channels), size = plain_loop.backbone_of(recipe), recipe.settings.image_size
    strides = tuple((8 << level,) for level in range(len(channels)))
    return FCOS(
        _Features(body, channels, recipe.settings.width),
        len(recipe.task.names),
        min_size=size,
        max_size=size,
        image_mean=[0, 0, 0],  # the backbone normalises its input itself
        image_std=[1, 1, 1],
        anchor_generator=AnchorGenerator(strides, ((1.0,),) * len(strides)),
        score_thresh=0.05,
        detections_per_img=_DETECTIONS,
    ).to(recipe.hardware.device, memory_format=recipe.hardware.layout)


def _photos(batch: Batch) -> list[Tensor]:
    """Return each photo without its padding."""
    images = to_unit(batch["images"])
    sides = (batch["extent"] * images.shape[-1]).round().long().tolist()
    return [each[:, :height, :width] for each, (width, height) in zip(images, sides, strict=True)]


def trained(recipe: Detector, seconds: float) -> tuple[nn.Module, int]:
    """Return the network and its steps."""

    def loss(batch: Batch, mirrored: bool) -> Tensor:
        photos, targets = _photos(batch), []
        for number, rows in enumerate(batch["boxes"]):
            rows = rows[rows[:, CLASS] >= 0]
            corners = rows[:, CORNERS] * recipe.settings.image_size
            if mirrored:
                photos[number] = photos[number].flip(2)
                corners[:, [0, 2]] = photos[number].shape[2] - corners[:, [2, 0]]
            targets.append({"boxes": corners, "labels": rows[:, CLASS].long()})
        return torch.stack(list(network(photos, targets).values())).sum()

    network = _built(recipe)
    return network, plain_loop.train(recipe, network, loss, _RATES, seconds)


@torch.no_grad()
def outputs(network: nn.Module, recipe: Detector, table: Table) -> NamedArrays:
    rows = []
    for batch in recipe.batches(table):
        for found in network(_photos(batch)):
            found["boxes"] = found["boxes"] / recipe.settings.image_size
            row = {n: np.zeros((1, _DETECTIONS, *v.shape[1:])) for n, v in found.items()}
            for name, values in found.items():
                row[name][0, : len(values)] = values.cpu()
            rows.append(row)
    return concatenated(rows)
