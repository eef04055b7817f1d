"""Faster CPU inference for `DLocNet` on large maps: the same arithmetic in another order.

Everything stays channels-last, which halves the time of the decoder's last convolutions.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.dloc.network import DLocNet, ResidualBlock

Layer = Callable[[Tensor], Tensor]
_WINOGRAD_CHANNELS = 128
"""With fewer input channels than this, Winograd's transforms cost more than they save."""


@torch.inference_mode()
def locate(network: DLocNet, features: Tensor, *, fp32: bool) -> Tensor:
    """Return the (B,1,H,W) location maps of (B,A,H,W) features.

    Samples run one at a time, which still fills the cores and suits the CPU's cache. Every sample
    finishes a block before the next block starts, so only one block's Winograd weights are held.
    """
    samples = list(features.contiguous(memory_format=torch.channels_last).split(1))
    modules = [*network.encoder.model, *network.decoder.model]
    for _, stretch in groupby(modules, lambda module: isinstance(module, ResidualBlock) and module):
        samples = list(map(_chain(stretch, fp32), samples))
    return torch.cat(samples).float()


def _chain(modules: Iterable[nn.Module], fp32: bool) -> Layer:
    layers = [_faster(module, fp32) for module in modules]

    def run(values: Tensor) -> Tensor:
        for layer in layers:
            values = layer(values)
        return values

    return run


def _faster(module: nn.Module, fp32: bool) -> Layer:
    match module:
        case ResidualBlock():
            branch = _chain(module.conv_block, fp32)
            return lambda values: branch(values).add_(values)
        case nn.InstanceNorm2d():
            return _instance_norm
        case nn.Conv2d(out_channels=1) if fp32:
            return partial(_by_rows, module)
        case nn.Conv2d(stride=(1, 1), kernel_size=(3, 3)) if (
            fp32 and module.in_channels >= _WINOGRAD_CHANNELS
        ):
            return _Winograd(module.weight)  # the norm that follows removes any bias
    return module


def _instance_norm(values: Tensor) -> Tensor:
    """Instance norm as a group norm, which stays channels-last. Centring first keeps it accurate."""
    return F.group_norm(values.sub_(values.mean((2, 3), keepdim=True)), values.shape[1])


def _by_rows(convolution: nn.Conv2d, values: Tensor) -> Tensor:
    """Convolve to one channel, with each kernel row as a channel of its own to fill more SIMD lanes."""
    kernel, height = convolution.weight[0].transpose(0, 1).unsqueeze(2), values.shape[2]
    rows = F.conv2d(values, kernel, padding=convolution.padding)
    assert convolution.bias is not None
    return sum((rows[:, n : n + 1, n : n + height] for n in range(len(kernel))), convolution.bias)


def _at_points(terms: int) -> Tensor:
    """Return the (36,terms²) matrix that evaluates a polynomial of two variables on a 6×6 grid.

    The sixth point is infinity. With these five finite points the rounding error is no worse than a
    direct convolution's, whereas the usual 0, ±1 and ±2 lose two more bits.
    """
    points = torch.tensor([0, 0.625, -0.625, 1.5, -1.5], dtype=torch.float64)
    powers = torch.cat([points[:, None] ** torch.arange(terms), torch.eye(terms)[-1:]])
    return torch.kron(powers, powers)


class _Winograd:
    """Winograd convolution F(4×4, 3×3): a tile of 16 outputs takes 36 products instead of 144."""

    def __init__(self, weight: Tensor) -> None:
        self._before, self._after = _at_points(6).inverse().T.float(), _at_points(4).T.float()
        kernels = _at_points(3).float() @ weight.reshape(-1, 9).T
        self._kernels = kernels.view(-1, weight.shape[1], 1, 1)

    def __call__(self, values: Tensor) -> Tensor:
        _, channels, height, width = values.shape
        padded = F.pad(values[0].permute(1, 2, 0), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4))
        tiles = padded.unfold(0, 6, 4).unfold(1, 6, 4).permute(0, 1, 3, 4, 2)
        rows, columns = tiles.shape[:2]
        spread = _each(self._before, tiles.reshape(-1, 36, channels))
        mixed = F.conv2d(
            spread.view(1, rows, columns, -1).permute(0, 3, 1, 2), self._kernels, groups=36
        )
        sums = _each(self._after, mixed.permute(0, 2, 3, 1).reshape(rows * columns, 36, -1))
        whole = sums.view(rows, columns, 4, 4, -1).transpose(1, 2).flatten(2, 3).flatten(0, 1)
        return whole[None, :height, :width].contiguous().permute(0, 3, 1, 2)


def _each(matrix: Tensor, tiles: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles)
