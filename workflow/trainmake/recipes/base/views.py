"""Augmented views of photos. A view is nine numbers, so it can be stored and drawn again at any size.

The numbers are an affine map (2×3) from the view to the photo, and factors for brightness, contrast
and saturation. torchvision's transforms use one random draw for a whole batch, and do not store it.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake.compute.hardware import image_layout
from trainmake.config.augmentation import ViewSettings

NUMBERS = 9
_MOST_STRETCH = math.log(4 / 3)


def choose(uniform: Tensor, limits: ViewSettings) -> Tensor:
    """Turn (N,9) uniform random numbers in [0,1) into (N,9) views within `limits`."""
    area, stretch, x, y, mirror, turn, *colours = uniform.unbind(1)
    area = limits.min_crop + area * (max(limits.max_crop, limits.min_crop) - limits.min_crop)
    stretch = ((2 * stretch - 1) * _MOST_STRETCH).exp()
    width, height = ((area * each).sqrt().clamp_max(1) for each in (stretch, 1 / stretch))
    angle = (2 * turn - 1) * math.radians(limits.rotation)
    across = torch.where(mirror < 0.5 * (limits.flips is True), -width, width)
    return torch.stack(
        [
            *(across * angle.cos(), -height * angle.sin(), (2 * x - 1) * (1 - width)),
            *(across * angle.sin(), height * angle.cos(), (2 * y - 1) * (1 - height)),
            *(1 + (2 * each - 1) * limits.colour_jitter for each in colours),
        ],
        1,
    )


def draw(images: Tensor, views: Tensor, size: int, outside: str = "reflection") -> Tensor:
    """Apply (B,9) views to (B,3,S,S) photos in [0,1], giving (B,3,size,size). `outside` may be `zeros`."""
    grid = F.affine_grid(views[:, :6].reshape(-1, 2, 3), [len(views), 3, size, size], False)
    drawn = F.grid_sample(images, grid, padding_mode=outside, align_corners=False)
    brightness, contrast, saturation = views[:, 6:, None, None, None].unbind(1)
    grey = drawn.mean(1, keepdim=True)
    level = grey.mean((2, 3), keepdim=True)
    drawn = torch.lerp(level, torch.lerp(grey, drawn, saturation), contrast) * brightness
    return drawn.clamp_(0, 1).contiguous(memory_format=image_layout(drawn.device))


def shortened(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Keep the top `count` of (…,C) logits: return (…,count+1) values and (…,count) classes.

    The extra value is one shared logit for the other classes, which keeps their total probability.
    """
    values, classes = logits.sort(descending=True, stable=True)
    rest = values[..., count:].logsumexp(-1, keepdim=True) - math.log(logits.shape[-1] - count)
    return torch.cat([values[..., :count], rest], -1), classes[..., :count]


def restored(values: Tensor, classes: Tensor, count: int) -> Tensor:
    """Expand the values and classes from `shortened` back to the (B,count) logits of all classes."""
    return values[:, -1:].expand(-1, count).scatter(1, classes.long(), values[:, :-1])
