"""The generator's baseline: a plain convolutional VAE, trained in a plain loop for a given time."""

import math
import time

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.base import to_unit
from trainmake.recipes.splat.loss import kl_by_dimension
from trainmake.recipes.splat.network import LATENT, Encoder
from trainmake.recipes.splat.prior import moments
from trainmake.recipes.splat.recipe import Splat

_WIDTH = 16
"""The channels next to the picture. At twice this, a few minutes are too few steps."""
_BATCH, _RATE, _BETA = 32, 2e-3, 2e-5


class PlainVae(nn.Module):
    """A splat's encoder and its mirror image, for pictures whose side is a power of two."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.enc = Encoder(size, _WIDTH)
        widths = [each.out_channels for each in self.enc.conv if isinstance(each, nn.Conv2d)][::-1]
        self.dec = nn.Sequential(nn.Linear(LATENT, 16 * widths[0]), nn.Unflatten(1, (-1, 4, 4)))
        for inputs, outputs in zip(widths, [*widths[1:], 3], strict=True):
            self.dec.extend([nn.BatchNorm2d(inputs), nn.LeakyReLU(0.2)])
            self.dec.append(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1))
        self.dec.append(nn.Sigmoid())

    def draw(self, codes: Tensor) -> Tensor:
        return torch.cat([self.dec(part) for part in codes.split(64)])


def trained(data: Splat, seconds: float) -> tuple[PlainVae, int]:
    """Train on a splat's photos and their mirror images. Return the model and its number of steps."""
    torch.manual_seed(0)
    hardware, table = data.hardware, data.table("train")
    model = PlainVae(data.settings.image_size).to(hardware.device, memory_format=hardware.layout)  # type: ignore[call-overload]
    pixels = data.sample(table, len(table))["images"]
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    start, steps = time.perf_counter(), 0
    while (done := (time.perf_counter() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = _RATE * min(50 * done, (1 + math.cos(math.pi * done)) / 2)
        batch = pixels[torch.randint(len(pixels), (_BATCH,))]
        images = to_unit(batch.flip(2) if steps % 2 else batch)
        with hardware.autocast():
            mu, logvar = model.enc(images)
            drawn = model.dec(mu + torch.randn_like(mu) * (logvar / 2).exp())
        optimizer.zero_grad()
        (F.mse_loss(drawn.float(), images) + _BETA * kl_by_dimension(mu, logvar).sum()).backward()
        optimizer.step()
        steps += 1
    return model.eval(), steps


@torch.no_grad()
def samples(model: PlainVae, data: Splat, count: int) -> Tensor:
    """Draw pictures from a Gaussian that is fitted to the training codes, as a splat's prior is."""
    images = (to_unit(batch["images"]) for batch in data.batches(data.table("train")))
    mean, covariance, _ = moments(model.enc, images)
    codes = torch.distributions.MultivariateNormal(mean, covariance).sample((count,))
    return model.draw(codes.float().to(data.hardware.device))
