"""Muon (Jordan et al., 2024) for the layers that mix channels, and AdamW for the other parameters.

Muon steps about equally far along each direction of a matrix's gradient, the weak ones too.
`torch.optim.Muon` takes no convolutions, and computes in bf16, which is very slow on most processors.
"""

from collections import defaultdict
from typing import Any, cast

import torch
from torch import Tensor, optim

_MOMENTUM = 0.95
_LEAST_SIDE = 24
"""A narrower matrix is a stem, a depthwise filter or a small head, which AdamW trains."""
_ITERATIONS, _POLYNOMIAL = 4, (3.4445, -4.775, 2.0315)
_ADAM_STEP = 0.2
"""The usual root mean square of AdamW's step at a rate of 1. Matching it lets both share one rate."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """Move the singular values of (N,short,long) matrices towards 1, by Newton-Schulz iterations on their Gram matrices."""
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    gram = torch.bmm(matrices, matrices.mT)
    product = factor = _factor(gram)
    for _ in range(_ITERATIONS - 1):
        gram = factor.bmm(gram).bmm(factor)
        factor = _factor(gram)
        product = factor.bmm(product)
    return product.bmm(matrices)


def _factor(gram: Tensor) -> Tensor:
    constant, linear, square = _POLYNOMIAL
    factor = torch.baddbmm(gram, gram, gram, beta=linear, alpha=square)
    factor.diagonal(dim1=1, dim2=2).add_(constant)
    return factor


def _sides(parameter: Tensor) -> list[int]:
    return sorted((len(parameter), parameter.numel() // len(parameter)))


def _is_matrix(parameter: Tensor) -> bool:
    is_wide = parameter.ndim > 1 and min(parameter.shape[:2]) >= _LEAST_SIDE
    return is_wide and parameter.grad is not None


class _Stack:
    """Parameters whose steps are orthogonalised together. Each has a corner of a matrix of zeros, which stay zeros."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters, sides = parameters, [_sides(each) for each in parameters]
        self._matrices = parameters[0].new_zeros([len(sides), *map(max, zip(*sides, strict=True))])
        self._corners = []
        for matrix, parameter, (short, long) in zip(self._matrices, parameters, sides, strict=True):
            corner = matrix[:short, :long] if len(parameter) == short else matrix[:short, :long].T
            self._corners.append(corner.unflatten(1, parameter.shape[1:]))
        self._sizes = self._matrices.new_tensor([[[_ADAM_STEP * long**0.5]] for _, long in sides])

    def directions(self, gradients: list[Tensor]) -> list[Tensor]:
        torch._foreach_copy_(self._corners, gradients)
        torch.mul(orthogonalised(self._matrices), self._sizes, out=self._matrices)
        return self._corners


def _stacks(parameters: list[Tensor]) -> list[_Stack]:
    """A CPU pays for each product, so it stacks only equal shapes. A card pays for each call, so it pads up to fourfold."""
    alike = defaultdict[object, list[Tensor]](list)
    for parameter in parameters:
        short, long = _sides(parameter)
        alike[(short, long) if parameter.is_cpu else (short - 1).bit_length() // 2].append(
            parameter
        )
    return [_Stack(each) for each in alike.values()]


class Muon(optim.AdamW):
    _stacked: tuple[list[int], list[_Stack]] = ([], [])
    """The ids of the matrices that last had gradients, and their stacks."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        groups = [(group, list(filter(_is_matrix, group["params"]))) for group in self.param_groups]
        directions = self._directions([each for _, matrices in groups for each in matrices])
        for group, matrices in (each for each in groups if each[1]):
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(matrices, [directions[m] for m in matrices], alpha=group["lr"])
        for matrix in directions:
            matrix.grad = None  # so that AdamW passes over it
        return super().step(closure)

    def _directions(self, matrices: list[Tensor]) -> dict[Tensor, Tensor]:
        if self._stacked[0] != (ids := list(map(id, matrices))):
            self._stacked = ids, _stacks(matrices)
        for matrix in (each for each in matrices if not self.state[each]):
            # AdamW expects a `step` in each state that it loads.
            self.state[matrix].update(momentum=torch.zeros_like(matrix), step=torch.zeros(()))
        directions: dict[Tensor, Tensor] = {}
        for stack in self._stacked[1]:
            gradients = [cast(Tensor, each.grad) for each in stack.parameters]
            momenta = [self.state[each]["momentum"] for each in stack.parameters]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, _MOMENTUM)
            directions.update(zip(stack.parameters, stack.directions(gradients), strict=True))
        return directions
