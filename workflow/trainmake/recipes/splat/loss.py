"""The splat's loss terms, and the augmentation of its training photos."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake.recipes.splat.render import Packets


def kl_by_dimension(mu: Tensor, logvar: Tensor) -> Tensor:
    return 0.5 * (mu * mu + logvar.exp() - 1 - logvar).mean(0)


def floater(packets: Packets, sigma: float = 0.03) -> Tensor:
    brightness = (packets.a.square() + packets.b.square()).sum(1, keepdim=True)
    return (brightness * (sigma / packets.sigma - 1).clamp_min(0)).mean()


def detail(images: Tensor) -> Tensor:
    """Return (B,1,S,S): each pixel's gradient magnitude, as a share of the largest in its photo."""
    grey = F.pad(images.mean(1, keepdim=True), (0, 1, 0, 1), mode="replicate")
    here = grey[..., :-1, :-1]
    magnitude = torch.hypot(grey[..., :-1, 1:] - here, grey[..., 1:, :-1] - here)
    return magnitude / magnitude.amax((2, 3), keepdim=True).clamp_min(1e-6)


def moved(pixels: Tensor, shift: float, *, rotations: bool) -> Tensor:
    """Shift (B,S,S,3) photos at random by up to a share of their side, and perhaps turn them."""
    count, size, device = len(pixels), pixels.shape[1], pixels.device
    if rotations:
        turns = torch.randint(4, (count, 1, 1, 1), device=device)
        pixels = torch.where(turns % 2 == 1, pixels.rot90(1, (1, 2)), pixels)
        pixels = torch.where(turns >= 2, pixels.flip(1, 2), pixels)
    reach = round(shift * size)
    if reach:
        shifts = torch.randint(-reach, reach + 1, (2, count, 1), device=device)
        # The border that a shift uncovers is filled by reflection.
        y, x = size - 1 - (size - 1 - (torch.arange(size, device=device) + shifts).abs()).abs()
        pixels = pixels[
            torch.arange(count, device=device)[:, None, None], y[:, :, None], x[:, None]
        ]
    return pixels
