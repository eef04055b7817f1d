"""The factored renderer for training on a CPU, with its backward pass written by hand.

Autograd moves a dozen batch-sized arrays through main memory. This renderer takes a few pictures at a
time, which fit the CPU's cache. Since a wave is exp(s·d² + i·k·d) with d = t - p, the gradients
of s, k and p are sums over t weighted by 1, t and t², which one small product gives for all packets.
"""

from typing import Any

import torch
from torch import Tensor

from trainmake.recipes.splat.render import EXPONENT_FLOOR, Packets

_BLOCK_VALUES = 100_000


def render_blocked(packets: Packets, line: Tensor) -> Tensor:
    # Re[c·Y·X] is the real dot product of conj(c·Y) and X, so c and Y are kept as conjugates.
    centre, k = torch.cat([packets.x, packets.y], 1), torch.cat([packets.kx, -packets.ky], 1)
    falloff, colour = -0.5 / (packets.sigma * packets.sigma), torch.complex(packets.a, -packets.b)
    return torch.sigmoid(_Sum.apply(centre, k, falloff, colour, line))


def _blocks(batch: int, size: int, count: int) -> list[slice]:
    step = max(_BLOCK_VALUES // (size * count) // 2, 1) * max(torch.get_num_threads(), 2)
    return [slice(start, start + step) for start in range(0, batch, step)]


def _pairs(values: Tensor) -> Tensor:
    """View (…,N) complex values as (…,2N) real values."""
    return torch.view_as_real(values).flatten(-2)


def _complex(pairs: Tensor) -> Tensor:
    return torch.view_as_complex(pairs.unflatten(-1, (-1, 2)))


def _coloured(y: Tensor, colour: Tensor) -> Tensor:
    """Multiply (B,S,N) complex waves by (B,3,N) complex colours, giving (B,3S,2N) real values."""
    return _pairs(y[:, None] * colour[:, :, None]).flatten(1, 2)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, centre: Tensor, k: Tensor, falloff: Tensor, colour: Tensor, line: Tensor
    ) -> Tensor:
        batch, size, count = len(k), len(line), k.shape[2]
        total, ctx.waves = k.new_empty(batch, 3 * size, size), []
        for part in _blocks(batch, size, count):
            offset = line[:, None] - centre[part, :, None]
            phase = offset * k[part, :, None]
            envelope = (
                offset.square_().mul_(falloff[part, :, None]).clamp_min_(EXPONENT_FLOOR).exp_()
            )
            waves = torch.complex(phase.cos().mul_(envelope), phase.sin_().mul_(envelope))
            torch.bmm(_coloured(waves[:, 1], colour[part]), _pairs(waves[:, 0]).mT, out=total[part])
            ctx.waves.append(waves)
        ctx.save_for_backward(centre, k, falloff, colour, line)
        return total.view(batch, 3, size, size)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        centre, k, falloff, colour, line = ctx.saved_tensors
        batch, size, count = len(k), len(line), k.shape[2]
        gradient = gradients[0].reshape(batch, 3 * size, size).contiguous()
        # Moments about the picture's middle lose the fewest digits when shifted to a packet's centre.
        powers = torch.stack([(line - 0.5) ** power for power in range(3)])
        along_x, along_y = [], []
        for part, waves in zip(_blocks(batch, size, count), ctx.waves, strict=True):
            conjugates = waves.conj_physical()
            on_x = _complex(gradient[part].mT @ _coloured(waves[:, 1], colour[part]))
            on_y = _complex(gradient[part] @ _pairs(waves[:, 0])).unflatten(1, (3, size))
            along_x.append(powers @ _pairs(on_x.mul_(conjugates[:, 0])))
            along_y.append(powers @ _pairs(on_y.mul_(conjugates[:, 1:])))
        by_channel = _complex(torch.cat(along_y))
        moments = torch.stack(
            [_complex(torch.cat(along_x)), (by_channel * colour.conj()[:, :, None]).sum(1)], 1
        )
        re, im, p = moments.real, moments.imag, centre - 0.5
        re_d = re[:, :, 1] - p * re[:, :, 0]
        re_dd = re[:, :, 2] - p * (re[:, :, 1] + re_d)
        on_centre, on_k = -k * im[:, :, 0] - 2 * falloff * re_d, im[:, :, 1] - p * im[:, :, 0]
        return on_centre, on_k, re_dd.sum(1, keepdim=True), by_channel[:, :, 0], None
