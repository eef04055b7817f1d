"""How two of a packet's numbers become its width and its frequency: freely, or at constant Q."""

import math

import torch
from torch import Tensor, nn

from trainmake.recipes.splat.settings import ConstantQ


class FreeShapes(nn.Module):
    """Any packet can have any width and frequency within fixed ranges."""

    def forward(self, r2: Tensor, r4: Tensor) -> tuple[Tensor, Tensor]:
        """Return each packet's σ and f, from its third and fifth raw parameters. All are (B,1,N)."""
        return 0.012 + 0.14 * torch.sigmoid(r2), 1 + 15 * torch.sigmoid(r4)


class ConstantQShapes(nn.Module):
    """Each packet keeps to one band of frequencies, and is about `q` wavelengths wide.

    The first packets may be gist packets, which are plain blobs with no wave.
    """

    band: Tensor
    waves: Tensor

    def __init__(self, settings: ConstantQ, packets: int) -> None:
        super().__init__()
        assert settings.f_max is not None
        self.settings = settings
        self.lowest = max(1.0, settings.q / settings.sig_hi)
        self.band_width = math.log(max(settings.f_max / self.lowest, 1)) / settings.octaves
        self.gists = round(settings.gist_frac * packets)
        bands = torch.cat([torch.zeros(self.gists), _bands(settings, packets - self.gists)])
        self.register_buffer("band", bands, persistent=False)
        self.register_buffer(
            "waves", (torch.arange(packets) >= self.gists).float(), persistent=False
        )

    def forward(self, r2: Tensor, r4: Tensor) -> tuple[Tensor, Tensor]:
        q = self.settings
        frequency = self.lowest * torch.exp(self.band_width * (self.band + torch.sigmoid(r4)))
        sigma = q.q * torch.exp(q.q_slack * torch.tanh(r2)) / frequency
        sigma = torch.clamp(sigma, q.sig_lo, q.sig_hi)
        if not self.gists:
            return sigma, frequency
        gist = q.sig_lo + (q.gist_sig_hi - q.sig_lo) * torch.sigmoid(r2)
        return sigma * self.waves + gist * (1 - self.waves), frequency * self.waves


def _bands(settings: ConstantQ, count: int) -> Tensor:
    place = torch.arange(count)
    if settings.band_mode == "interleave":
        return place % settings.octaves
    if settings.band_mode == "permute":
        place = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    return place * settings.octaves // max(count, 1)
