"""From wave packets to pictures.

A packet's envelope is round, so it is exactly Re[(a+ib)·Y(y)·X(x)] with
X = exp(-dx²/2σ² + i·2πf·cosθ·dx) and Y likewise with sinθ. A picture is then one real product,
(3S × 2N)·(2N × S), and the transcendental work falls from N·S² to 2N·S.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from trainmake.recipes.splat.shapes import FreeShapes

Shapes = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
_FREE = FreeShapes()

EXPONENT_FLOOR = -25.0
"""The least exponent of an envelope (about 1e-11). Smaller envelopes lead to slow denormal products."""


class Packets(NamedTuple):
    """The parameters of N packets. Each field is (B,1,N), except the colours `a` and `b`: (B,3,N)."""

    x: Tensor
    y: Tensor
    sigma: Tensor
    kx: Tensor
    ky: Tensor
    a: Tensor
    b: Tensor


def anchor_logits(count: int) -> Tensor:
    """Return (N,2): the logits of each packet's anchor x and y, on a square grid."""
    line = torch.linspace(0.08, 0.92, math.ceil(math.sqrt(count)))
    anchors = torch.cartesian_prod(line, line).reshape(-1, 2)[:count]
    return torch.log(anchors / (1 - anchors))


def unpack(raw: Tensor, anchors: Tensor, shapes: Shapes = _FREE) -> Packets:
    """Turn (B,N,11) raw parameters into packets. Slices replace indexing, which exports as a Gather."""
    r, anchors = raw.transpose(1, 2).contiguous(), anchors.t().unsqueeze(0)
    centre, theta = torch.sigmoid(r[:, 0:2] + anchors), r[:, 3:4]
    sigma, frequency = shapes(r[:, 2:3], r[:, 4:5])
    wave = 2 * math.pi * frequency
    colour = torch.tanh(r[:, 5:11])
    a, b = (torch.cat([colour[:, n : n + 1] for n in range(first, 6, 2)], 1) for first in (0, 1))
    x, y = centre[:, 0:1], centre[:, 1:2]
    return Packets(x, y, sigma, wave * torch.cos(theta), wave * torch.sin(theta), a, b)


def render_dense(packets: Packets, line: Tensor, group: int = 8) -> Tensor:
    """The reference renderer: evaluate every packet at every pixel, `group` at a time, to (B,3,S,S)."""
    channels = [torch.zeros(1, 1, 1, device=line.device)] * 3
    for start in range(0, packets.x.shape[2], group):
        x, y, sigma, kx, ky, a, b = (
            v[:, :, start : start + group].transpose(1, 2).unsqueeze(3) for v in packets
        )
        dx, dy = line.expand(len(line), -1) - x, line.unsqueeze(1).expand(-1, len(line)) - y
        envelope, phase = torch.exp(-(dx * dx + dy * dy) / (2 * sigma * sigma)), dx * kx + dy * ky
        cos, sin = envelope * torch.cos(phase), envelope * torch.sin(phase)
        channels = [
            total + (a[:, :, c : c + 1] * cos - b[:, :, c : c + 1] * sin).sum(1)
            for c, total in enumerate(channels)
        ]
    return torch.sigmoid(torch.stack(channels, 1))


def render(packets: Packets, line: Tensor) -> Tensor:
    """Render (B,3,S,S) pictures by the factored form, in plain operators for exports and accelerators."""
    size, count = int(line.shape[0]), int(packets.x.shape[2])
    falloff, column = -0.5 / (packets.sigma * packets.sigma), line.reshape(1, size, 1)

    def wave(centre: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        offset = column - centre
        envelope = torch.exp(torch.clamp(offset * offset * falloff, EXPONENT_FLOOR, 0.0))
        phase = offset * k
        return envelope * torch.cos(phase), envelope * torch.sin(phase)

    (x_re, x_im), (y_re, y_im) = wave(packets.x, packets.kx), wave(packets.y, packets.ky)
    a, b = packets.a.reshape(-1, 3, 1, count), packets.b.reshape(-1, 3, 1, count)
    y_re, y_im = y_re.reshape(-1, 1, size, count), y_im.reshape(-1, 1, size, count)
    re = (a * y_re - b * y_im).reshape(-1, 3 * size, count)
    im = (a * y_im + b * y_re).reshape(-1, 3 * size, count)
    return torch.sigmoid(re @ x_re.transpose(1, 2) - im @ x_im.transpose(1, 2)).reshape(
        -1, 3, size, size
    )
