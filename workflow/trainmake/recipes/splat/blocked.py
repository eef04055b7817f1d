"""The factored renderer for training on a CPU, with its backward pass written by hand.

Autograd walks a dozen batch-sized arrays through main memory. This works on a few pictures at a
time, which stay in the cache. And since a wave is exp(s·d² + i·k·d) with d = t - p, the gradients
of s, k and p are sums over t weighted by 1, t and t², which one small product gives for all packets.
"""

from typing import Any

import torch
from torch import Tensor

from trainmake.recipes.splat.render import EXPONENT_FLOOR, Packets

_BLOCK_VALUES = 100_000


def render_blocked(packets: Packets, line: Tensor) -> Tensor:
    centre, k = torch.cat([packets.x, packets.y], 1), torch.cat([packets.kx, packets.ky], 1)
    falloff = -0.5 / (packets.sigma * packets.sigma)
    return torch.sigmoid(_Sum.apply(centre, k, falloff, packets.a, packets.b, line))


def _blocks(batch: int, size: int, count: int) -> list[slice]:
    step = max(_BLOCK_VALUES // (size * count) // 2, 1) * max(torch.get_num_threads(), 2)
    return [slice(start, start + step) for start in range(0, batch, step)]


def _coloured(y: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The conjugate of (a+ib)·Y for each channel: (B,S,2,N) to (B,3S,2N)."""
    on_re, on_im = torch.stack([a, -b], 2).unsqueeze(2), torch.stack([-b, -a], 2).unsqueeze(2)
    product = (y[:, None, :, 0:1] * on_re).addcmul_(y[:, None, :, 1:2], on_im)
    return product.flatten(3).flatten(1, 2)


def _moments(weight: Tensor, wave: Tensor, powers: Tensor) -> Tensor:
    """Σ over t of tᵐ times each product of parts: (B,C,S,2,N) and (B,S,2,N) to (B,C,3,2,2,N)."""
    products = weight.unsqueeze(4) * wave[:, None, :, None]
    return (powers @ products.flatten(3)).unflatten(3, (2, 2, -1))


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, centre: Tensor, k: Tensor, falloff: Tensor, a: Tensor, b: Tensor, line: Tensor
    ) -> Tensor:
        batch, size, count = len(a), len(line), a.shape[2]
        total, ctx.waves = a.new_empty(batch, 3 * size, size), []
        for part in _blocks(batch, size, count):
            offset = line[:, None] - centre[part, :, None]
            phase = offset * k[part, :, None]
            envelope = (
                offset.square_().mul_(falloff[part, :, None]).clamp_min_(EXPONENT_FLOOR).exp_()
            )
            waves = a.new_empty(len(offset), 2, size, 2, count)
            torch.mul(phase.cos(), envelope, out=waves[:, :, :, 0])
            torch.mul(phase.sin_(), envelope, out=waves[:, :, :, 1])
            torch.bmm(
                _coloured(waves[:, 1], a[part], b[part]), waves[:, 0].flatten(2).mT, out=total[part]
            )
            ctx.waves.append(waves)
        ctx.save_for_backward(centre, k, falloff, a, b, line)
        return total.view(batch, 3, size, size)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        centre, k, falloff, a, b, line = ctx.saved_tensors
        batch, size, count = len(a), len(line), a.shape[2]
        gradient = gradients[0].reshape(batch, 3 * size, size).contiguous()
        # Powers about the middle lose the fewest digits when they are moved to a packet's centre.
        powers = torch.stack([(line - 0.5) ** power for power in range(3)])
        along_x, along_y = [], []
        for part, waves in zip(_blocks(batch, size, count), ctx.waves, strict=True):
            x, y = waves[:, 0], waves[:, 1]
            on_x = gradient[part].mT @ _coloured(y, a[part], b[part])
            along_x.append(_moments(on_x.view(-1, 1, size, 2, count), x, powers))
            along_y.append(
                _moments((gradient[part] @ x.flatten(2)).view(-1, 3, size, 2, count), y, powers)
            )
        mx, my = torch.cat(along_x), torch.cat(along_y)
        y_re, y_im = my[..., 0, 0, :] - my[..., 1, 1, :], my[..., 0, 1, :] + my[..., 1, 0, :]
        a, b = a.unsqueeze(2), b.unsqueeze(2)
        re = torch.cat(
            [mx[..., 0, 0, :] + mx[..., 1, 1, :], (a * y_re - b * y_im).sum(1, keepdim=True)], 1
        )
        im = torch.cat(
            [mx[..., 0, 1, :] - mx[..., 1, 0, :], (a * y_im + b * y_re).sum(1, keepdim=True)], 1
        )
        p = centre - 0.5
        re_d = re[:, :, 1] - p * re[:, :, 0]
        re_dd = re[:, :, 2] - p * (re[:, :, 1] + re_d)
        on_centre, on_k = k * im[:, :, 0] - 2 * falloff * re_d, p * im[:, :, 0] - im[:, :, 1]
        return on_centre, on_k, re_dd.sum(1, keepdim=True), y_re[:, :, 0], -y_im[:, :, 0], None
