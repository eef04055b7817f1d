"""Activation checkpointing for any network, with the same values as without it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils.checkpoint import checkpoint


def enable(module: nn.Module) -> None:
    """Checkpoint a Sequential of n layers in about √n segments, and any other block as one segment."""
    for child in module.children():
        if type(child) is nn.Sequential:
            child.forward = partial(_in_segments, _segments(list(child)))  # type: ignore[method-assign]
        elif isinstance(child, nn.ModuleList | nn.ModuleDict) or any(
            type(inner) is nn.Sequential for inner in child.modules()
        ):
            enable(child)
        elif next(child.children(), None):
            child.forward = partial(_recomputed, child.forward, child)


def _segments(layers: list[nn.Module]) -> list[nn.Sequential]:
    segments = [nn.Sequential()]
    for layer in layers:
        # An activation may work in place, which would overwrite the input that a segment keeps.
        if len(segments[-1]) >= math.sqrt(len(layers)) and list(layer.parameters()):
            segments.append(nn.Sequential())
        segments[-1].append(layer)
    return segments


def _in_segments(segments: Sequence[nn.Sequential], value: Any) -> Any:
    for segment in segments:
        value = _recomputed(segment, segment, value)
    return value


@torch.compiler.disable  # type: ignore[untyped-decorator]  # Dynamo cannot trace `context_fn`
def _recomputed(function: Callable[..., Any], owner: nn.Module, *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return function(*args, **kwargs)

    def contexts() -> tuple[Any, Any]:
        return nullcontext(), _as_before(owner, _get_current_function_mode_stack())

    return checkpoint(function, *args, use_reentrant=False, context_fn=contexts, **kwargs)


@contextmanager
def _as_before(owner: nn.Module, modes: Sequence[TorchFunctionMode]) -> Iterator[None]:
    """Recompute under the function modes of the first pass, which can change what a layer saves."""
    with _spare_buffers(owner), ExitStack() as entered:
        for mode in modes:
            entered.enter_context(mode)
        yield


@contextmanager
def _spare_buffers(owner: nn.Module) -> Iterator[None]:
    """Swap in copies of the buffers, so that recomputing does not update BatchNorm's statistics twice."""
    modules = owner.modules()
    buffers = [(m, name, value) for m in modules for name, value in m.named_buffers(recurse=False)]
    for module, name, value in buffers:
        setattr(module, name, value.clone())
    try:
        yield
    finally:
        for module, name, value in buffers:
            setattr(module, name, value)
