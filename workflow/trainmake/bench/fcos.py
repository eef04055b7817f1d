"""The plain detector to compare with: torchvision's FCOS on the same backbone, trained on whole photos."""

import math
import time
from collections import OrderedDict
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import FeaturePyramidNetwork

from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.base import Batch, to_unit
from trainmake.recipes.detector.recipe import Detector
from trainmake.tables.boxes import CLASS, CORNERS
from trainmake.tables.rows import NamedArrays, Table, concatenated
from trainmake.train.batches import to_batch

_BATCH, _RATE, _WARMUP = 4, 1e-3, 0.05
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
    ours, size = recipe.network(), recipe.settings.image_size
    channels = [
        cast(nn.Conv2d, next(each.children())).in_channels for each in ours.pyramid.narrowing
    ]
    strides = tuple((8 << level,) for level in range(len(channels)))
    return FCOS(
        _Features(cast(Backbone, ours.body), channels, recipe.settings.width),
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
    """Train for that long, with mirroring, frozen norms and a cosine. Return the network and its steps."""
    torch.manual_seed(0)
    network, table, random = _built(recipe), recipe.judged("train"), np.random.default_rng(0)
    optimizer, size = torch.optim.AdamW(network.parameters(), _RATE), recipe.settings.image_size
    network.train().get_submodule("backbone.body").eval()
    start, steps = time.perf_counter(), 0
    while (done := (time.perf_counter() - start) / seconds) < 1 or not steps:
        batch = to_batch(
            table.take(random.integers(len(table), size=_BATCH)), recipe.hardware.device
        )
        photos, targets = _photos(batch), []
        for number, rows in enumerate(batch["boxes"]):
            corners = (rows := rows[rows[:, CLASS] >= 0])[:, CORNERS] * size
            if random.random() < 0.5:
                photos[number] = photos[number].flip(2)
                corners[:, [0, 2]] = photos[number].shape[2] - corners[:, [2, 0]]
            targets.append({"boxes": corners, "labels": rows[:, CLASS].long()})
        optimizer.param_groups[0]["lr"] = _RATE * min(
            done / _WARMUP, (1 + math.cos(math.pi * done)) / 2
        )
        optimizer.zero_grad()
        with recipe.hardware.autocast():
            loss = torch.stack(list(network(photos, targets).values())).sum()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        steps += 1
    return network.eval(), steps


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
