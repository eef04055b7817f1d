"""The built-in frame generator. It works at the hint's size, and starts as bicubic enlargement."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _bicubic_kernels() -> Tensor:
    """Return the (12,3,5,5) kernels that, followed by a pixel shuffle, enlarge bicubically by 2."""
    impulses = torch.eye(25).reshape(25, 1, 5, 5)
    taps = F.interpolate(impulses, scale_factor=2, mode="bicubic")[:, 0, 4:6, 4:6].reshape(25, 4)
    return torch.einsum("tp,cd->cpdt", taps, torch.eye(3)).reshape(12, 3, 5, 5)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.shift = nn.Linear(2 * width, width), nn.Linear(2 * width, width)
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 1)

    def forward(self, values: Tensor, code: Tensor) -> Tensor:
        gain, shift = self.gain(code)[:, :, None, None], self.shift(code)[:, :, None, None]
        return values + self.second(F.relu(self.first(values) * (1 + gain) + shift))


class FrameNet(nn.Module):
    """A (B,3,h,w) hint and a (B,K) state to a (B,3,2h,2w) frame."""

    state_mean: Tensor
    state_scale: Tensor

    def __init__(self, states: Tensor, width: int, blocks: int) -> None:
        """`states` (N,K) are the training states, which set how a state is standardised."""
        super().__init__()
        deviation = states.std(0, correction=0)
        self.register_buffer("state_mean", states.mean(0))
        self.register_buffer("state_scale", torch.where(deviation > 1e-6, deviation, 1))
        wide = 2 * width
        layers = nn.Linear(states.shape[1], wide), nn.ReLU(), nn.Linear(wide, wide), nn.ReLU()
        self.embed = nn.Sequential(*layers)
        self.stem, self.place = nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(2, width, 1)
        self.blocks = nn.ModuleList(Block(width) for _ in range(blocks))
        self.head, self.gain = nn.Conv2d(width, 12, 3, padding=1), nn.Linear(2 * width, 12)
        self.gate = nn.Conv2d(width, 12, 1)  # lets the state cover parts of the hint
        self.enlarge = nn.Conv2d(3, 12, 5, bias=False)
        with torch.no_grad():
            self.enlarge.weight.copy_(_bicubic_kernels())
        for parameter in nn.ModuleList([self.head, self.gain, self.gate]).parameters():
            nn.init.zeros_(parameter)

    def forward(self, hint: Tensor, state: Tensor) -> Tensor:
        code, hint = self.embed((state - self.state_mean) / self.state_scale), hint - 0.5
        # Coordinates let the state draw at fixed places, whatever the size.
        y, x = (torch.linspace(-2, 2, int(side), device=hint.device) for side in hint.shape[2:])
        values = self.stem(hint) + self.place(
            torch.stack(torch.meshgrid(y, x, indexing="ij"))[None]
        )
        for block in self.blocks:
            values = block(values, code)
        enlarged = self.enlarge(F.pad(hint, (2, 2, 2, 2), mode="replicate")).float()
        gain = (self.gain(code)[:, :, None, None] + self.gate(values)).float()
        frame = F.pixel_shuffle(enlarged * (1 + gain) + self.head(values) + 0.5, 2)
        return frame if self.training else frame.clamp(0, 1)
