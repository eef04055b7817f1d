"""Folding frozen BatchNorm layers into the convolutions before them, while both still train.

A norm with fixed statistics is a scale and a shift. Applied to the weights, and not to the maps, they
save two passes over every map, which is where a depthwise network's time goes on a CPU.
"""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


class _Pairing(TorchFunctionMode):
    """Watches a forward pass for convolutions whose maps go to one norm, and nowhere else."""

    def __init__(self) -> None:
        super().__init__()
        self.uses = Counter[int]()
        self.made: dict[int, tuple[Tensor, Tensor]] = {}
        """Each convolution's maps and weight, by the maps' id."""
        self.normed: dict[int, Tensor] = {}
        """The running mean of the norm that took those maps."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        found = func(*args, **(kwargs or {}))
        if func is F.conv2d and len(args) == 7:  # as `nn.Conv2d` calls it
            self.made[id(found)] = found, args[1]
            self.uses[id(found)] = 0  # an earlier tensor may have had this id
        if func is F.batch_norm and id(args[0]) in self.made:
            self.normed[id(args[0])] = args[1]
        if any(isinstance(each, Tensor) for each in tree_leaves(found)):
            self.uses.update(map(id, tree_leaves((args, kwargs))))
        return found


class Folded(TorchFunctionMode):
    """A context in which the network computes the same, without running those of `norms` that it can fold."""

    def __init__(
        self, network: nn.Module, norms: Collection[nn.BatchNorm2d], example: Tensor
    ) -> None:
        super().__init__()
        modes = {layer: layer.training for layer in network.modules()}
        with torch.no_grad(), _Pairing() as seen:
            network.eval()(example)
        for layer, mode in modes.items():
            layer.training = mode
        by_mean = {id(norm.running_mean): norm for norm in norms if norm.affine}
        weights = set(map(id, network.parameters()))
        pairs = ((maps, id(seen.made[maps][1]), id(mean)) for maps, mean in seen.normed.items())
        self._norms = {
            weight: by_mean[mean]
            for maps, weight, mean in pairs
            if mean in by_mean and weight in weights
            if seen.uses[maps] == seen.uses[weight] == seen.uses[mean] == 1
        }
        self._skipped = {id(norm.weight) for norm in self._norms.values()}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is F.batch_norm and id((kwargs or {}).get("weight")) in self._skipped:
            return args[0]
        if func is F.conv2d and (norm := self._norms.get(id(args[1]))):
            maps, weight, bias, *more = args
            assert norm.running_mean is not None
            assert norm.running_var is not None
            scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
            offset = -norm.running_mean if bias is None else bias - norm.running_mean
            return func(
                maps, weight * scale[:, None, None, None], norm.bias + offset * scale, *more
            )
        return func(*args, **(kwargs or {}))
