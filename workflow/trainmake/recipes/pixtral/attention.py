"""Attention without a mask, on (1,patches,heads,head) tensors.

At 8,800 patches and 16 heads one layer's scores take 5 GB, so no exported form holds them whole.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


def eager(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(
        q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    ).transpose(1, 2)


def blocked(block: int) -> Attend:
    """Return an attention function of ordinary operators that takes `block` queries at a time."""

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q = (q * int(q.shape[-1]) ** -0.5).transpose(1, 2)
        k = k.permute(0, 2, 3, 1)
        v = v.transpose(1, 2)
        parts = [
            torch.softmax(q[:, :, start : start + block] @ k, -1) @ v
            for start in range(0, q.shape[2], block)
        ]
        return torch.cat(parts, 2).transpose(1, 2)

    return attend


def blocked_in_turn(block: int) -> Attend:
    """Return blocked attention for XNNPACK, which would otherwise hold every block's scores at once.

    Each block is made to depend on the one before. Unlike `bmm`, `@` adds copies that split the delegate.
    """

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        shape = q.shape
        q, k, v = (each.reshape(shape[1:]) for each in (q * int(shape[-1]) ** -0.5, k, v))
        q, k, v = q.transpose(0, 1), k.permute(1, 2, 0), v.transpose(0, 1)
        parts: list[Tensor] = []
        for start in range(0, shape[1], block):
            some = q[:, start : start + block]
            if parts:
                some = some + parts[-1][:, :1] * 0.0
            parts.append(torch.bmm(torch.softmax(torch.bmm(some, k), -1), v))
        return torch.cat(parts, 1).transpose(0, 1).reshape(shape)

    return attend
