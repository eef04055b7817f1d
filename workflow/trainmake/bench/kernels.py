"""Each hand-written CPU kernel, against the plain PyTorch that it replaces. One that stops winning should go."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial

import timm
import torch
import transformers
from torch import nn

from trainmake.bench.timing import Line, Options, Rates
from trainmake.compute import hardware
from trainmake.compute.hardware import Hardware
from trainmake.recipes.backbones import cpu_kernels
from trainmake.recipes.finetuning.depthwise import InStrips
from trainmake.recipes.finetuning.folding import Folded
from trainmake.recipes.splat.blocked import render_blocked
from trainmake.recipes.splat.network import Renderer
from trainmake.recipes.splat.render import render

Sides = dict[str, Callable[[], float]]
_BATCH = 8


def _renderers() -> Sides:
    renderer, raw = Renderer(64, 256, None), torch.randn(64, 256, 11, requires_grad=True)

    def side(draw: Callable[..., torch.Tensor]) -> float:
        draw(renderer.packets(raw), renderer.line).mean().backward()
        return len(raw)

    return {"ours": partial(side, render_blocked), "plain": partial(side, render)}


def _fine_tuning(cpu: Hardware) -> Sides:
    network = timm.create_model("efficientnet_lite0").eval().to(memory_format=cpu.layout)
    images = torch.rand(_BATCH, 3, 224, 224).contiguous(memory_format=cpu.layout)
    norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]

    def side(*modes: AbstractContextManager[object]) -> float:
        with cpu.autocast(), contextlib.ExitStack() as stack:
            for mode in modes:
                stack.enter_context(mode)
            found = network(images)
        found.mean().backward()
        return _BATCH

    folded = partial(side, InStrips(), Folded(network, norms, images[:1]))
    return {"plain": side, "strips": partial(side, InStrips()), "folded": folded}


def _transformers(cpu: Hardware) -> Sides:
    config = transformers.AutoConfig.for_model("dinov2", hidden_size=384, num_attention_heads=6)
    plain, images = (
        transformers.AutoModel.from_config(config).eval(),
        torch.rand(_BATCH, 3, 224, 224),
    )
    ours = copy.deepcopy(plain)
    cpu_kernels.enable(ours, cpu.precision)

    def side(network: nn.Module) -> float:
        with torch.inference_mode(), cpu.autocast():
            network(pixel_values=images)
        return _BATCH

    return {"ours": partial(side, ours), "plain": partial(side, plain)}


def measure(options: Options) -> Iterator[Line]:
    cpu = hardware.probe("cpu", options.precision)
    timed = partial(Rates, rounds=options.rounds, unit="images")
    yield timed(_renderers()).ratio(
        "a splat's renderer and its gradient, against autograd", "plain"
    )
    rates = timed(_fine_tuning(cpu))
    yield rates.ratio(
        "EfficientNet-Lite0's gradient in strips, against whole filters", "plain", "strips"
    )
    yield rates.ratio("that with its norms folded, against the strips alone", "strips", "folded")
    yield timed(_transformers(cpu)).ratio("dinov2-small through oneDNN, against MKL", "plain")
