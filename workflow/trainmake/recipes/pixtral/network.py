"""The vision tower and projector at one input size. Parameter names are transformers' own."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.recipes.pixtral import attention

ACTIVATIONS: dict[str, Callable[..., Tensor]] = {"silu": F.silu, "gelu": F.gelu, "relu": F.relu}
_TOWER_EPSILON = 1e-5


@dataclass(frozen=True, kw_only=True)
class Sizes:
    hidden: int
    mlp: int
    layers: int
    heads: int
    patch: int
    merge: int
    theta: float
    activation: str
    output: int
    projector_epsilon: float
    projector_bias: bool


class RMSNorm(nn.Module):
    def __init__(self, width: int, epsilon: float = _TOWER_EPSILON) -> None:
        super().__init__()
        self.weight, self.epsilon = nn.Parameter(torch.ones(width)), epsilon

    def forward(self, values: Tensor) -> Tensor:
        scale = torch.rsqrt((values * values).mean(-1, keepdim=True) + self.epsilon)
        return values * scale * self.weight


def rotary_angles(sizes: Sizes, rows: int, columns: int) -> Tensor:
    """Return (1,patches,1,head/2) angles. Rows take the even frequencies, and columns the odd."""
    head = sizes.hidden // sizes.heads
    frequencies = 1 / sizes.theta ** (torch.arange(0, head, 2).float() / head)
    grid = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    y, x = (axis.reshape(-1, 1) for axis in grid)
    return torch.cat([y * frequencies[::2], x * frequencies[1::2]], 1)[None, :, None]


class Layer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, width = sizes, sizes.hidden
        self.attention_norm, self.ffn_norm = RMSNorm(width), RMSNorm(width)
        self.attention = nn.ModuleDict(
            {f"{name}_proj": nn.Linear(width, width, bias=False) for name in "qkvo"}
        )
        wider, narrower = (width, sizes.mlp), (sizes.mlp, width)
        shapes = {"gate_proj": wider, "up_proj": wider, "down_proj": narrower}
        self.feed_forward = nn.ModuleDict(
            {name: nn.Linear(*shape, bias=False) for name, shape in shapes.items()}
        )

    def forward(self, values: Tensor, cos: Tensor, sin: Tensor, attend: attention.Attend) -> Tensor:
        def rotated(heads: Tensor) -> Tensor:
            first, second = heads[..., : cos.shape[-1]], heads[..., cos.shape[-1] :]
            return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

        normed, mlp = self.attention_norm(values), self.feed_forward
        shape = (1, -1, self.sizes.heads, self.sizes.hidden // self.sizes.heads)
        q, k, v = (self.attention[f"{name}_proj"](normed).reshape(shape) for name in "qkv")
        values = values + self.attention["o_proj"](
            attend(rotated(q), rotated(k), v).reshape(1, -1, self.sizes.hidden)
        )
        normed = self.ffn_norm(values)
        return values + mlp["down_proj"](
            ACTIVATIONS[self.sizes.activation](mlp["gate_proj"](normed)) * mlp["up_proj"](normed)
        )


class Tower(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, sizes: Sizes, rows: int, columns: int) -> None:
        super().__init__()
        self.patch_conv = nn.Conv2d(3, sizes.hidden, sizes.patch, sizes.patch, bias=False)
        self.ln_pre = RMSNorm(sizes.hidden)
        self.transformer = nn.ModuleDict(
            {"layers": nn.ModuleList(Layer(sizes) for _ in range(sizes.layers))}
        )
        angles = rotary_angles(sizes, rows, columns)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, pixels: Tensor, attend: attention.Attend) -> Tensor:
        values = self.ln_pre(self.patch_conv(pixels).flatten(2).transpose(1, 2).contiguous())
        for layer in self.transformer["layers"].children():
            values = layer(values, self.cos, self.sin, attend)
        return values


class Projector(nn.Module):
    def __init__(self, sizes: Sizes, rows: int, columns: int) -> None:
        super().__init__()
        merge = sizes.merge
        self.grid = (rows // merge, merge, columns // merge, merge, sizes.hidden)
        self.norm = RMSNorm(sizes.hidden, sizes.projector_epsilon)
        self.patch_merger = nn.ModuleDict(
            {"merging_layer": nn.Linear(sizes.hidden * sizes.merge**2, sizes.hidden, bias=False)}
        )
        self.linear_1 = nn.Linear(sizes.hidden, sizes.output, bias=sizes.projector_bias)
        self.linear_2 = nn.Linear(sizes.output, sizes.output, bias=sizes.projector_bias)

    def forward(self, values: Tensor) -> Tensor:
        # The channel is the slowest axis of a merged patch, as `unfold` orders it.
        squares = self.norm(values).reshape(self.grid).permute(0, 2, 4, 1, 3)
        merged = squares.reshape(1, self.grid[0] * self.grid[2], -1)
        return self.linear_2(F.gelu(self.linear_1(self.patch_merger["merging_layer"](merged))))


class VisionEncoder(nn.Module):
    """(1,3,H,W) to (1, H·W/(patch·merge)², output)."""

    def __init__(self, sizes: Sizes, height: int, width: int) -> None:
        super().__init__()
        self.sizes, grid = sizes, (height // sizes.patch, width // sizes.patch)
        self.vision_tower, self.multi_modal_projector = Tower(sizes, *grid), Projector(sizes, *grid)

    def forward(self, pixel_values: Tensor, attend: attention.Attend = attention.eager) -> Tensor:
        return self.multi_modal_projector(self.vision_tower(pixel_values, attend))


class WithAttention(nn.Module):
    def __init__(self, encoder: VisionEncoder, attend: attention.Attend) -> None:
        super().__init__()
        self.encoder, self.attend = encoder, attend

    def forward(self, pixel_values: Tensor) -> Tensor:
        return self.encoder(pixel_values, self.attend)
