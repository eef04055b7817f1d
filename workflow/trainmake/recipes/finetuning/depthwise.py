"""Depthwise convolutions wider than 3, with a faster backward pass on a CPU.

oneDNN has a fast kernel for the weight gradient only up to a width of 3, so a wider filter's gradient
is computed in strips. Strips are twice as fast in fp32 and ten times in bf16, where this gradient
took over half of an EfficientNet's step.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_input, conv2d_weight
from torch.overrides import TorchFunctionMode

_STRIP = 3
Pair = tuple[int, int]


class _Depthwise(torch.autograd.Function):
    """A depthwise convolution of (B,C,H,W) maps with (C,1,h,w) filters."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, filters: Tensor, stride: Pair, padding: Pair) -> Tensor:
        ctx.save_for_backward(maps, filters)
        ctx.stride, ctx.padding = stride, padding
        return F.conv2d(maps, filters, None, stride, padding, groups=len(filters))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (maps, filters), (gradient,) = ctx.saved_tensors, gradients
        (channels, _, height, width), (above, beside) = filters.shape, ctx.padding
        padded, strips = F.pad(maps, (beside, beside, above, above)), []
        for left in range(0, width, _STRIP):
            shape = (channels, 1, height, min(_STRIP, width - left))
            seen = padded[..., left : left + (gradient.shape[3] - 1) * ctx.stride[1] + shape[3]]
            seen = seen.contiguous(memory_format=torch.channels_last)
            strips.append(conv2d_weight(seen, shape, gradient, ctx.stride, groups=channels))
        of_maps = None
        if ctx.needs_input_grad[0]:
            if max(ctx.stride) > 1:  # bf16 has no fast kernel for a strided input gradient
                filters, gradient = filters.float(), gradient.float()
            of_maps = conv2d_input(
                maps.shape, filters, gradient, ctx.stride, ctx.padding, groups=channels
            )
        return of_maps, torch.cat(strips, 3), None, None


class InStrips(TorchFunctionMode):
    """A context in which wide depthwise convolutions on a CPU compute their weight gradient in strips."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is F.conv2d and len(args) == 7:  # as `nn.Conv2d` calls it
            maps, filters, bias, stride, padding, dilation, groups = args
            if (
                maps.is_cpu
                and filters.requires_grad
                and filters.shape[:2] == (groups, 1)
                and filters.shape[3] > _STRIP
                and dilation == (1, 1)
                and isinstance(padding, tuple)
            ):
                lowered = torch.is_autocast_enabled("cpu")
                dtype = torch.get_autocast_dtype("cpu") if lowered else maps.dtype
                found = _Depthwise.apply(maps.to(dtype), filters.to(dtype), stride, padding)
                return found if bias is None else found + bias.to(dtype)[:, None, None]
        return func(*args, **(kwargs or {}))
