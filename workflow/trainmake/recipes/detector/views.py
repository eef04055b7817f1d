"""Boxes as the training views see them."""

import torch
from torch import Tensor

from trainmake.tables.boxes import (
    CLASS,
    CORNERS,
    ENOUGH_OF_A_VIEW,
    LEAST_SHOWN,
    PADDING,
    STANDING,
    Standing,
)


def moved(boxes: Tensor, views: Tensor) -> Tensor:
    """Return (B,M,6) boxes in fractions of their views. Those that are out of view become padding."""
    scale, shift = views[:, None, None, 0:5:4], views[:, None, None, 2:6:3]
    points = ((2 * boxes[..., CORNERS].unflatten(2, (2, 2)) - 1 - shift) / scale + 1) / 2
    whole = torch.cat([points.amin(2), points.amax(2)], 2)
    shown = whole.clamp(0, 1)
    area, whole_area = ((each[..., 2:] - each[..., :2]).prod(2) for each in (shown, whole))
    classes = torch.where(area > 0, boxes[..., CLASS], PADDING)
    is_cut = area < (LEAST_SHOWN * whole_area).clamp(max=ENOUGH_OF_A_VIEW)
    standing = torch.where(is_cut, Standing.DIFFICULT, boxes[..., STANDING])
    return torch.cat([classes[..., None], shown, standing[..., None]], 2)


def targets(boxes: Tensor, class_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (B,M,4) corners for views to aim at, and their (B,M) weights."""
    labels = boxes[..., CLASS].long()
    return boxes[..., CORNERS], class_weights[labels] * (labels >= 0)
