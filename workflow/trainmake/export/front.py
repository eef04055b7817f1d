"""The module at the front of an export that takes a picture's bytes, and turns them into the network's input.

Resizing is matrix products whose weights follow from the photo's size, so it needs only operators
that every runtime has, and matches the caches' pixels. ONNX's Resize has no area filter.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from trainmake.tables.rows import NamedArrays

Resample = Literal["area", "bicubic"]


class Front(nn.Module):
    """From a (1,H,W,3) uint8 picture to (1,3,S,S) in [0,1]."""

    takes = "photo"
    """The name of the file's input."""
    resizes = True
    """Whether the picture may have any size."""
    passes_on: ClassVar[Mapping[str, str]] = {}
    """What it also returns, for the file's last module: each tensor's name, and that of its first axis."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def example(self) -> NamedArrays:
        sides = (48, 64) if self.resizes else (self.size, self.size)
        return {self.takes: np.zeros((1, *sides, 3), np.uint8)}


class Pixels(Front):
    """Takes a picture that the app has resized."""

    takes = "pixels"
    resizes = False

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.float().permute(0, 3, 1, 2) / 255

    def giving(self, inputs: NamedArrays) -> NamedArrays:
        """Return the pixels from which `forward` makes the network's `inputs`."""
        (images,) = inputs.values()
        return {self.takes: np.rint(255 * images).astype(np.uint8).transpose(0, 2, 3, 1)}


class Resize(Front):
    """Squashes a photo of any size to the square."""

    places: Tensor

    def __init__(self, size: int, resample: Resample) -> None:
        super().__init__(size)
        self.resample = resample
        self.register_buffer("places", torch.arange(size, dtype=torch.float32)[:, None])

    def _weights(self, line: Tensor) -> Tensor:
        """Return (S,L): the weight of each old pixel in each new one. `line` is any (L,) float tensor."""
        ones = torch.ones_like(line)
        old, scale = torch.arange(line.shape[0], dtype=torch.float32), ones.sum() / self.size
        if self.resample == "area":
            start, end = self.places * scale, (self.places + 1) * scale
            weights = (torch.minimum(old + 1, end) - torch.maximum(old, start)).clamp(min=0)
        else:
            # Pillow's bicubic kernel, which is widened when a picture is shrunk.
            far = (
                ((old + 0.5 - (self.places + 0.5) * scale) / scale.clamp(min=1)).abs().clamp(max=2)
            )
            near = (1.5 * far - 2.5) * far * far + 1
            weights = torch.where(far < 1, near, ((2.5 - 0.5 * far) * far - 4) * far + 2)
        return weights / weights.sum(1, keepdim=True)

    def forward(self, photo: Tensor) -> Tensor | tuple[Tensor, ...]:
        planes = photo.permute(0, 3, 1, 2).float()
        down, across = self._weights(planes[0, 0, :, 0]), self._weights(planes[0, 0, 0])
        narrowed = (planes @ across.t() / 255).clamp(0, 1)  # as Pillow clips between its passes
        return (down @ narrowed).clamp(0, 1).reshape(1, 3, self.size, self.size)


class Pad(Resize):
    """Scales a photo into the top left corner of a black square, and also returns its (1,2) width and height.

    Such a square is large, so each new pixel is summed from only the few old ones that it covers.
    """

    passes_on: ClassVar[Mapping[str, str]] = {"size": "batch"}

    def __init__(self, size: int) -> None:
        super().__init__(size, "area")

    def _rows_averaged(self, pixels: Tensor, length: Tensor, scale: Tensor, taps: int) -> Tensor:
        """Average the rows of (`length`,N) values to S rows, and transpose to (N,S).

        A new row covers `scale` old ones, and touches at most `taps`.
        """
        start, end = self.places * scale, torch.minimum((self.places + 1) * scale, length)
        old = start.floor() + torch.arange(taps, dtype=torch.float32)
        weights = (torch.minimum(old + 1, end) - torch.maximum(old, start)).clamp(min=0) / scale
        touched = pixels.index_select(0, torch.minimum(old, length - 1).long().flatten())
        return (weights[:, None] @ touched.reshape(self.size, taps, -1)).reshape(self.size, -1).t()

    def forward(self, photo: Tensor) -> tuple[Tensor, ...]:
        sides = photo.shape[1], photo.shape[2]
        # Sums keep the sides as values in the file.
        height, width = (torch.ones(side).sum() for side in sides)
        # The sum of the sides stands in for the longer one, which a traced graph cannot choose.
        scale, taps = (
            torch.maximum(height, width) / self.size,
            (sides[0] + sides[1]) // self.size + 2,
        )
        columns = self._rows_averaged(photo.float().reshape(sides[0], -1), height, scale, taps)
        image = self._rows_averaged(columns.reshape(sides[1], -1), width, scale, taps)
        return (image / 255).reshape(1, 3, self.size, self.size), torch.stack([width, height])[None]


class PadAndLocate(Pad):
    """Returns, in place of the size, the square's row under each of the photo's (H,), and its columns (W,)."""

    passes_on: ClassVar[Mapping[str, str]] = {"rows": "height", "columns": "width"}

    def forward(self, photo: Tensor) -> tuple[Tensor, ...]:
        image, size = super().forward(photo)
        step = self.size / size.amax(1)
        centres = (torch.arange(photo.shape[axis], dtype=torch.float32) + 0.5 for axis in (1, 2))
        return image, *((each * step).clamp(max=self.size - 1).long() for each in centres)
