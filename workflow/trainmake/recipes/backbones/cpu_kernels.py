"""Route a transformer's matrix products through oneDNN, for faster inference on a CPU.

torch gives fp32 matmuls and all of its attention to MKL, which uses neither AVX-512 nor bf16 on an
AMD processor. Its convolutions and bf16 matmuls go to oneDNN, which uses what the processor has.
"""

from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.integrations.sdpa_attention import sdpa_attention_forward

_MOST_SCORES = 1 << 23
"""Above this many attention scores an image, they overflow the CPU's cache and the fused kernel is used."""


def enable(module: Any, precision: str) -> None:
    """Switch a transformers model, in place, to operators that oneDNN runs."""
    for layer in module.modules():
        if type(layer) is nn.Linear and precision == "bf16":
            layer.bfloat16()  # else autocast converts the weights for every batch
        elif type(layer) is nn.Linear:
            layer.forward = partial(_as_convolution, layer)  # type: ignore[method-assign]
    if precision == "bf16" and module.is_backend_compatible():
        transformers.AttentionInterface.register("matmuls", _attention)
        module.set_attn_implementation("matmuls")


def _as_convolution(layer: nn.Linear, values: Tensor) -> Tensor:
    column = values.reshape(1, -1, 1, layer.in_features).permute(0, 3, 1, 2)
    result = F.conv2d(column, layer.weight[:, :, None, None], layer.bias)
    return result.permute(0, 2, 3, 1).reshape(*values.shape[:-1], -1)


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    **options: Any,
) -> tuple[Tensor, None]:
    """Compute attention with plain matmuls, from three (B,heads,T,D) tensors to (B,T,heads,D)."""
    _, heads, tokens, width = query.shape
    if attention_mask is not None or heads * tokens**2 > _MOST_SCORES:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    # Centring the keys leaves the softmax unchanged, and keeps the scores small enough for bf16.
    query, key = query * (options.get("scaling") or width**-0.5), key - key.mean(2, keepdim=True)
    images = zip(query, key, value, strict=True)
    return torch.stack([((q @ k.mT).softmax(-1) @ v).transpose(0, 1) for q, k, v in images]), None
