"""The autoencoder. Its parameter and buffer names are those of `model2.pt`."""

import torch
from torch import Tensor, nn

from trainmake.recipes.splat.blocked import render_blocked
from trainmake.recipes.splat.render import Packets, anchor_logits, render, unpack
from trainmake.recipes.splat.sampler import Sampler
from trainmake.recipes.splat.settings import FULL_WIDTH, ConstantQ
from trainmake.recipes.splat.shapes import ConstantQShapes, FreeShapes
from trainmake.recipes.splat.subsampling import Window

LATENT = 128
CONSTANT_Q = "ren.constant_q"
"""The buffer that holds a constant-Q model's settings as JSON, so that they travel with its weights."""


class Halving(nn.Conv2d):
    """A 4×4 convolution of stride 2."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 4, 2, 1)

    def forward(self, values: Tensor) -> Tensor:
        if values.shape[-1] > 8 or not values.is_cpu or values.dtype != torch.bfloat16:
            return super().forward(values)
        # On maps this small, oneDNN's bf16 convolution runs at half the speed of its matmul.
        batch, _, _, side = values.shape
        after, cells = 1 - side % 2, side // 2 + 1
        padded = nn.functional.pad(values.permute(0, 2, 3, 1), (0, 0, 1, after, 1, after))
        squares = padded.reshape(batch, cells, 2, cells, -1).transpose(2, 3)
        rows = torch.cat([squares[:, :, :-1], squares[:, :, 1:]], 4)
        patches = torch.cat([rows[:, :-1], rows[:, 1:]], 3).flatten(3)
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        return nn.functional.linear(patches, weight, self.bias).permute(0, 3, 1, 2)


class Encoder(nn.Module):
    def __init__(self, size: int, width: int = FULL_WIDTH) -> None:
        super().__init__()
        self.conv = nn.Sequential()
        channels, widest = 3, 16 * width
        while size > 4:
            self.conv.extend([Halving(channels, width), nn.BatchNorm2d(width)])
            self.conv.append(nn.LeakyReLU(0.2, inplace=True))
            channels, width, size = width, min(2 * width, widest), size // 2
        self.fc_mu = nn.Linear(channels * size * size, LATENT)
        self.fc_lv = nn.Linear(channels * size * size, LATENT)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """(B,3,S,S) to the code's mean and log variance, each (B,128)."""
        features = self.conv(image).flatten(1)
        return self.fc_mu(features).float(), self.fc_lv(features).float()


class Decoder(nn.Module):
    def __init__(self, packets: int) -> None:
        super().__init__()
        self.packets, last = packets, nn.Linear(512, 11 * packets)
        with torch.no_grad():
            last.weight.mul_(0.1)
            last.bias.zero_()
        self.net = nn.Sequential(
            nn.Linear(LATENT, 512), nn.LeakyReLU(0.2), nn.Linear(512, 512), nn.LeakyReLU(0.2), last
        )

    def forward(self, z: Tensor) -> Tensor:
        """Map (B,128) codes to (B,N,11) raw packet parameters."""
        return self.net(z).reshape(-1, self.packets, 11)


def to_buffer(constant_q: ConstantQ) -> Tensor:
    return torch.tensor(list(constant_q.model_dump_json().encode()), dtype=torch.uint8)


def from_buffer(buffer: Tensor) -> ConstantQ:
    return ConstantQ.model_validate_json(bytes(buffer.tolist()))


class Renderer(nn.Module):
    GX: Tensor
    anchor_logit: Tensor
    line: Tensor

    def __init__(self, size: int, packets: int, constant_q: ConstantQ | None) -> None:
        super().__init__()
        line = torch.linspace(0, 1, size)
        self.register_buffer("GX", line.expand(1, 1, size, size).clone())
        self.register_buffer("GY", line[:, None].expand(1, 1, size, size).contiguous())
        self.register_buffer("anchor_logit", anchor_logits(packets))
        self.register_buffer("line", line, persistent=False)
        self.shapes = ConstantQShapes(constant_q, packets) if constant_q else FreeShapes()
        if constant_q:
            self.register_buffer("constant_q", to_buffer(constant_q))

    def packets(self, raw: Tensor) -> Packets:
        return unpack(raw, self.anchor_logit, self.shapes)

    def forward(self, raw: Tensor, window: Window | None = None) -> tuple[Tensor, Packets]:
        """Return the (B,3,S,S) pictures and the packets of (B,N,11) raw parameters, always in fp32.

        With a `window`, the pictures have only its pixels.
        """
        with torch.autocast(raw.device.type, enabled=False):
            packets = self.packets(raw.float())
            by_hand = raw.device.type == "cpu" and not torch.compiler.is_compiling()
            draw = render_blocked if by_hand else render
            if window is None:
                return draw(packets, self.line), packets
            # The renderers take the same coordinates for both axes, so the packets move instead.
            shifted = packets._replace(x=packets.x - window.left, y=packets.y - window.top)
            return draw(shifted, window.line), packets


class Autoencoder(nn.Module):
    def __init__(
        self, size: int, packets: int, constant_q: ConstantQ | None = None, width: int = FULL_WIDTH
    ) -> None:
        super().__init__()
        self.size = size
        self.constant_q = constant_q and constant_q.at(size)
        self.enc = Encoder(size, width)
        self.dec = Decoder(packets)
        self.ren = Renderer(size, packets, self.constant_q)
        self.sampler: Sampler | None = None
        """It is fitted once training has ended."""

    def forward(
        self, image: Tensor, window: Window | None = None
    ) -> tuple[Tensor, Packets, Tensor, Tensor]:
        """Return the picture, its packets, and the code's mean and log variance. Only training adds noise."""
        mu, logvar = self.enc(image)
        z = mu + torch.randn_like(mu) * torch.exp(0.5 * logvar) if self.training else mu
        return (*self.ren(self.dec(z), window), mu, logvar)

    def draw(self, codes: Tensor) -> Tensor:
        """Decode any number of (N,128) codes to (N,3,S,S) pictures."""
        return torch.cat([self.ren(self.dec(part))[0] for part in codes.split(64)])


class Viewer(nn.Module):
    """The decoder's export: (B,128) to (B,3,S,S). The same packets can be drawn at any size."""

    line: Tensor

    def __init__(self, model: Autoencoder, size: int | None = None) -> None:
        super().__init__()
        self.dec = model.dec
        self.ren = model.ren
        line = torch.linspace(0, 1, size or model.size, device=model.ren.line.device)
        self.register_buffer("line", line, persistent=False)

    def forward(self, z: Tensor) -> Tensor:
        return render(self.ren.packets(self.dec(z)), self.line)


class Coder(nn.Module):
    """The encoder's export: (B,3,S,S) to the code's mean, (B,128)."""

    def __init__(self, model: Autoencoder) -> None:
        super().__init__()
        self.conv = model.enc.conv
        self.fc_mu = model.enc.fc_mu

    def forward(self, image: Tensor) -> Tensor:
        return self.fc_mu(self.conv(image).flatten(1))
