"""Muon (Jordan et al., 2024) for the layers that mix channels, and AdamW for the other parameters.

Muon steps about equally far along each direction of a matrix's gradient, the weak ones too.
`torch.optim.Muon` takes no convolutions, and computes in bf16, which is very slow on most processors.
"""

from typing import Any

import torch
from torch import Tensor, optim

_MOMENTUM = 0.95
_LEAST_SIDE = 24
"""A narrower matrix is a stem, a depthwise filter or a small head, which AdamW trains."""
_ITERATIONS, _POLYNOMIAL = 4, (3.4445, -4.775, 2.0315)
_ADAM_STEP = 0.2
"""The usual root mean square of AdamW's step at a rate of 1. Matching it lets both share one rate."""


def orthogonalised(matrix: Tensor) -> Tensor:
    """Move a matrix's singular values towards 1, by Newton-Schulz iterations on its smaller Gram matrix."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    gram = matrix @ matrix.T
    product = factor = _factor(gram)
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = _factor(gram)
        product = factor @ product
    return product @ matrix


def _factor(gram: Tensor) -> Tensor:
    constant, linear, square = _POLYNOMIAL
    factor = torch.addmm(gram, gram, gram, beta=linear, alpha=square)
    factor.diagonal().add_(constant)
    return factor


class Muon(optim.AdamW):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                is_matrix = parameter.ndim > 1 and min(parameter.shape[:2]) >= _LEAST_SIDE
                if is_matrix and parameter.grad is not None:
                    direction = self._direction(parameter, parameter.grad)
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(direction, alpha=group["lr"])
                    parameter.grad = None  # so that AdamW passes over it
        return super().step(closure)

    def _direction(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[parameter]
        if not state:
            # AdamW expects a `step` in each state that it loads.
            state.update(momentum=torch.zeros_like(parameter), step=torch.zeros(()))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        ahead = gradient.lerp(momentum, _MOMENTUM).flatten(1)
        size = _ADAM_STEP * max(ahead.shape) ** 0.5
        return orthogonalised(ahead).mul_(size).reshape(parameter.shape)
