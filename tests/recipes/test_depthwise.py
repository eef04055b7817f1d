import contextlib

import pytest
import torch
from torch import nn

from trainmake.recipes.finetuning.depthwise import InStrips


@pytest.mark.parametrize(("bf16", "limit"), [(False, 1e-5), (True, 2e-2)])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "bias"),
    [(5, 1, 2, False), (5, 2, 2, False), (7, 1, 3, True), ((3, 4), (1, 3), (0, 1), True)],
)
def test_strips_give_the_plain_values_and_gradients(kernel, stride, padding, bias, bf16, limit):
    torch.manual_seed(0)
    layer = nn.Conv2d(6, 6, kernel, stride, padding, groups=6, bias=bias)
    maps = torch.randn(2, 6, 9, 12).contiguous(memory_format=torch.channels_last).requires_grad_()

    def run(mode):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16), mode:
            found = layer(maps)
        inputs = [maps, *layer.parameters()]
        return found, *torch.autograd.grad(found.float().square().sum(), inputs)

    ours, plain = run(InStrips()), run(contextlib.nullcontext())
    assert not ours[0].grad_fn.name().startswith("Convolution")
    for found, wanted in zip(ours, plain, strict=True):
        assert found.dtype == wanted.dtype
        assert (found - wanted).abs().max() <= limit * wanted.abs().max()
