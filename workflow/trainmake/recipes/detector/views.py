"""Views that show a part of a photo at about its usual scale, and the boxes as those views see them.

A step's cost follows its pixels, so small views that often lie on an object teach more in the same time.
"""

import math

import torch
from torch import Tensor

from trainmake.recipes.detector.settings import DetectorPhase
from trainmake.tables.boxes import CLASS, CORNERS, PADDING, STANDING, Standing

NUMBERS = 10
_ON_AN_OBJECT = 0.7
"""The share of views that are placed on one of the photo's boxes."""
_MOST_STRETCH = math.log(1.1)
_OVERHANG = 0.2
"""A view may reach past the photo's edge by this share of its half side, as the padded square does."""
_LEAST_SHOWN = 0.8
"""A box with less of its area in the view is neither to be found nor a false alarm.

Otherwise the views' edges would teach that slivers count, whatever the labels say of a photo's own edges.
"""
_ENOUGH_OF_A_VIEW = 0.25
"""A box that covers this share of the view counts however it is cut, since no view may hold it whole."""


def choose(
    uniform: Tensor,
    boxes: Tensor,
    class_weights: Tensor,
    extent: Tensor,
    share: float,
    phase: DetectorPhase,
) -> Tensor:
    """Turn (B,10) uniform numbers into (B,9) views, which unzoomed show `share` of the square's side."""
    zoom, stretch, mirror, aimed, which = uniform[:, :5].unbind(1)
    place, colours = uniform[:, 5:7], uniform[:, 7:]
    stretch = (2 * stretch - 1) * _MOST_STRETCH
    spread = (2 * zoom[:, None] - 1) * math.log(phase.zoom) + torch.stack([stretch, -stretch], 1)
    half = share / 2 * spread.exp()
    labels = boxes[..., CLASS].long()
    so_far = (class_weights[labels] * (labels >= 0)).cumsum(1)
    place_in_list = (so_far < which[:, None] * so_far[:, -1:]).sum(1)
    picked = boxes[torch.arange(len(boxes), device=boxes.device), place_in_list, CORNERS]
    room = (half - (picked[:, 2:] - picked[:, :2]) / 2).abs()
    on_object = (picked[:, :2] + picked[:, 2:]) / 2 + (2 * place - 1) * room
    is_aimed = (aimed < _ON_AN_OBJECT) & (labels[:, 0] >= 0)
    centre = torch.where(is_aimed[:, None], on_object, place * extent)
    near, far = half * (1 - _OVERHANG), extent - half * (1 - _OVERHANG)
    centre = centre.clamp(torch.minimum(near, far), torch.maximum(near, far))
    (width, height), (x, y) = (2 * half).unbind(1), (2 * centre - 1).unbind(1)
    across, zero = torch.where(mirror < 0.5 * phase.flips, -width, width), torch.zeros_like(x)
    geometry = torch.stack([across, zero, x, zero, height, y], 1)
    return torch.cat([geometry, 1 + (2 * colours - 1) * phase.colour_jitter], 1)


def moved(boxes: Tensor, views: Tensor) -> Tensor:
    """Return (B,M,6) boxes in fractions of their views. Those that are out of view become padding."""
    scale, shift = views[:, None, None, 0:5:4], views[:, None, None, 2:6:3]
    points = ((2 * boxes[..., CORNERS].unflatten(2, (2, 2)) - 1 - shift) / scale + 1) / 2
    whole = torch.cat([points.amin(2), points.amax(2)], 2)
    shown = whole.clamp(0, 1)
    area, whole_area = ((each[..., 2:] - each[..., :2]).prod(2) for each in (shown, whole))
    classes = torch.where(area > 0, boxes[..., CLASS], PADDING)
    is_cut = area < (_LEAST_SHOWN * whole_area).clamp(max=_ENOUGH_OF_A_VIEW)
    standing = torch.where(is_cut, Standing.DIFFICULT, boxes[..., STANDING])
    return torch.cat([classes[..., None], shown, standing[..., None]], 2)
