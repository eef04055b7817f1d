"""The splat baseline: every packet on every pixel, in plain fp32 with the default layout."""

import torch
from torch import Tensor

from trainmake.recipes.splat.network import Autoencoder, Viewer
from trainmake.recipes.splat.render import Packets, render_dense
from trainmake.recipes.splat.settings import ConstantQ
from trainmake.recipes.splat.subsampling import Window


class DenseAutoencoder(Autoencoder):
    def __init__(
        self, size: int, packets: int, group: int = 8, constant_q: ConstantQ | None = None
    ) -> None:
        super().__init__(size, packets, constant_q)
        self.group = group

    def forward(
        self, image: Tensor, window: Window | None = None
    ) -> tuple[Tensor, Packets, Tensor, Tensor]:
        assert window is None
        features = self.enc.conv(image.contiguous()).flatten(1)
        mu, logvar = self.enc.fc_mu(features), self.enc.fc_lv(features)
        z = mu + torch.randn_like(mu) * torch.exp(0.5 * logvar) if self.training else mu
        packets = self.ren.packets(self.dec(z))
        return render_dense(packets, self.ren.line, self.group), packets, mu, logvar


class DenseViewer(Viewer):
    def forward(self, z: Tensor) -> Tensor:
        return render_dense(self.ren.packets(self.dec(z)), self.ren.line, 64)
