"""Views that show a part of a photo at about its usual scale.

A step's cost follows its pixels, so small views that often lie on what is rare teach more in the same time.
"""

import math

import torch
from torch import Tensor

from trainmake.recipes.dense.settings import DensePhase

NUMBERS = 10
_MOST_STRETCH = math.log(1.1)
_OVERHANG = 0.2
"""A view may reach past the photo's edge by this share of its half side, as the padded square does."""
_AIMED = 0.7
"""The share of views that are placed on a target."""


def choose(
    uniform: Tensor,
    targets: Tensor,
    weights: Tensor,
    extent: Tensor,
    share: float,
    phase: DensePhase,
) -> Tensor:
    """Turn (B,10) uniform numbers into (B,9) views, which unzoomed show `share` of the square's side.

    Most lie on one of the (B,M,4) `targets`, which is drawn by the (B,M) `weights`.
    """
    zoom, stretch, mirror, aimed, which = uniform[:, :5].unbind(1)
    place, colours = uniform[:, 5:7], uniform[:, 7:]
    stretch = (2 * stretch - 1) * _MOST_STRETCH
    spread = (2 * zoom[:, None] - 1) * math.log(phase.zoom) + torch.stack([stretch, -stretch], 1)
    half, so_far = share / 2 * spread.exp(), weights.cumsum(1)
    place_in_list = (so_far < which[:, None] * so_far[:, -1:]).sum(1)
    picked = targets[torch.arange(len(targets), device=targets.device), place_in_list]
    room = (half - (picked[:, 2:] - picked[:, :2]) / 2).abs()
    on_target = (picked[:, :2] + picked[:, 2:]) / 2 + (2 * place - 1) * room
    is_aimed = (aimed < _AIMED) & (so_far[:, -1] > 0)
    centre = torch.where(is_aimed[:, None], on_target, place * extent)
    near, far = half * (1 - _OVERHANG), extent - half * (1 - _OVERHANG)
    centre = centre.clamp(torch.minimum(near, far), torch.maximum(near, far))
    (width, height), (x, y) = (2 * half).unbind(1), (2 * centre - 1).unbind(1)
    across, zero = (
        torch.where(mirror < 0.5 * (phase.flips is True), -width, width),
        torch.zeros_like(x),
    )
    geometry = torch.stack([across, zero, x, zero, height, y], 1)
    return torch.cat([geometry, 1 + (2 * colours - 1) * phase.colour_jitter], 1)
