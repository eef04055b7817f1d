"""What a network really does in a forward pass, whatever its layers are called."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_PRODUCTS = {"matmul", "__matmul__", "bmm", "baddbmm", "einsum"}
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}


class ForwardTrace(TorchFunctionMode):
    """A record of the operations in one forward pass of a network."""

    def __init__(self, network: nn.Module, *inputs: Tensor) -> None:
        super().__init__()
        self.attends = False
        """Whether it multiplied two matrices that both came from the inputs, as all attention does."""
        # The tensors are kept, so that no id is used twice.
        self._read: dict[int, Tensor] = {}
        self._from_inputs = {id(each): each for each in inputs}
        with torch.no_grad(), self:
            network(*inputs)

    def reads(self, tensor: Tensor) -> bool:
        return id(tensor) in self._read

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        self._read |= {id(each): each for each in given}
        found, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        live = sum(id(each) in self._from_inputs for each in given)
        if live:
            self.attends |= name in _ATTENTION or (name in _PRODUCTS and live > 1)
            made = (each for each in tree_leaves(found) if isinstance(each, Tensor))
            self._from_inputs |= {id(each): each for each in made}
        return found
