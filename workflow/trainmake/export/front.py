"""The module at the front of an export that takes a picture's bytes, and turns them into the network's input.

Resizing is matrix products whose weights follow from the photo's size, so it needs only operators
that every runtime has, and matches the caches' pixels. ONNX's Resize has no area filter.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from trainmake.tables import canvas
from trainmake.tables.rows import NamedArrays

Resample = Literal["area", "bicubic"]


def _numbers(count: int) -> Tensor:
    return torch.arange(count, dtype=torch.float32)


def _least(first: int, second: int) -> int:
    """`min` for sides, which would fix a traced graph to its example's choice."""
    return (first + second - abs(first - second)) // 2


class Front(nn.Module):
    """From a (1,H,W,3) uint8 picture to (1,3,height,width) in [0,1]."""

    takes = "photo"
    """The name of the file's input."""
    resizes = True
    """Whether the picture may have any size."""
    passes_on: ClassVar[Mapping[str, str]] = {}
    """What it also returns, for the file's last module: each tensor's name, and that of its first axis."""

    def __init__(self, size: canvas.Size) -> None:
        super().__init__()
        self.width, self.height = canvas.sides(size)

    def example(self) -> NamedArrays:
        sides = (48, 64) if self.resizes else (self.height, self.width)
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
    """Squashes a photo of any size to the network's."""

    def __init__(self, size: canvas.Size, resample: Resample, *, rounds: bool = False) -> None:
        """With `rounds`, each pass gives whole levels, as the caches have. Runtimes then differ in a few pixels."""
        super().__init__(size)
        self.resample, self._rounds = resample, rounds

    def _clipped(self, levels: Tensor) -> Tensor:
        # Exact halves are common, so the step lies a little beside them.
        return ((levels + 0.501).floor() if self._rounds else levels).clamp(0, 255)

    def _weights(self, line: Tensor, count: int) -> Tensor:
        """Return (count,L): the weight of each old pixel in each new one. `line` is any (L,) float tensor."""
        places, scale = _numbers(count)[:, None], torch.ones_like(line).sum() / count
        old = _numbers(line.shape[0])
        if self.resample == "area":
            start, end = places * scale, (places + 1) * scale
            weights = (torch.minimum(old + 1, end) - torch.maximum(old, start)).clamp(min=0)
        else:
            # Pillow's bicubic kernel, which is widened when a picture is shrunk.
            far = ((old + 0.5 - (places + 0.5) * scale) / scale.clamp(min=1)).abs().clamp(max=2)
            near = (1.5 * far - 2.5) * far * far + 1
            weights = torch.where(far < 1, near, ((2.5 - 0.5 * far) * far - 4) * far + 2)
        return weights / weights.sum(1, keepdim=True)

    def forward(self, photo: Tensor) -> Tensor | tuple[Tensor, ...]:
        planes = photo.permute(0, 3, 1, 2).float()
        down = self._weights(planes[0, 0, :, 0], self.height)
        across = self._weights(planes[0, 0, 0], self.width)
        narrowed = self._clipped(planes @ across.t())  # as Pillow clips between its passes
        return (self._clipped(down @ narrowed) / 255).reshape(1, 3, self.height, self.width)


class Pad(Resize):
    """Scales a photo into the top left corner of a black canvas, and also returns its (1,2) width and height.

    Such a canvas is large, so each new pixel is summed from only the few old ones that it covers.
    The memory is then in proportion to the photo's pixels, whatever its shape.
    """

    passes_on: ClassVar[Mapping[str, str]] = {"size": "batch"}

    def __init__(self, size: canvas.Size) -> None:
        super().__init__(size, "area")

    def _scale(self, width: Tensor, height: Tensor) -> Tensor:
        """Return the photo's pixels for each of the canvas's."""
        return torch.maximum(width / self.width, height / self.height)

    def _reach(self, down: int, across: int) -> tuple[int, int, int, int]:
        """Return the canvas's rows and columns that a photo fills, the most old rows under a new one, and in how many parts to take those."""
        scales = down // self.height, across // self.width
        if torch.compiler.is_exporting():  # such a file plans for its largest photo in any case
            return self.height, self.width, sum(scales) + 2, 1
        rows = _least(self.height, down * self.width // across + 1)
        columns = _least(self.width, across * self.height // down + 1)
        return rows, columns, sum(scales) - _least(*scales) + 2, 4

    @staticmethod
    def _rows_averaged(
        pixels: Tensor, length: Tensor, scale: Tensor, count: int, taps: int, parts: int = 1
    ) -> Tensor:
        """Average the rows of (`length`,N) values to `count` rows, and transpose to (N,`count`).

        A new row covers `scale` old ones, and touches at most `taps`. Those become floats in `parts`, in turn.
        """
        places, some, total = _numbers(count)[:, None], (taps + parts - 1) // parts, None
        start, end = places * scale, torch.minimum((places + 1) * scale, length)
        for part in range(parts):
            old = start.floor() + _numbers(some) * parts + part
            weights = (torch.minimum(old + 1, end) - torch.maximum(old, start)).clamp(min=0) / scale
            touched = pixels.index_select(0, torch.minimum(old, length - 1).long().flatten())
            added = weights[:, None] @ touched.float().reshape(count, some, -1)
            total = added if total is None else total + added
        assert total is not None
        return total.reshape(count, -1).t()

    def forward(self, photo: Tensor) -> tuple[Tensor, ...]:
        down, across = photo.shape[1], photo.shape[2]
        # Sums keep the sides as values in the file.
        height, width = torch.ones(down).sum(), torch.ones(across).sum()
        (rows, columns, taps, parts), scale = self._reach(down, across), self._scale(width, height)
        lower = self._rows_averaged(photo.reshape(down, -1), height, scale, rows, taps, parts)
        image = self._rows_averaged(lower.reshape(across, -1), width, scale, columns, taps) / 255
        margins = [0, self.width - columns, 0, self.height - rows]
        image = nn.functional.pad(image.reshape(1, 3, rows, columns), margins)
        return image.reshape(1, 3, self.height, self.width), torch.stack([width, height])[None]


class PadAndLocate(Pad):
    """Returns, in place of the size, the canvas's row under each of the photo's (H,), and its columns (W,)."""

    passes_on: ClassVar[Mapping[str, str]] = {"rows": "height", "columns": "width"}

    def forward(self, photo: Tensor) -> tuple[Tensor, ...]:
        image, size = super().forward(photo)
        scale = self._scale(size[:, 0], size[:, 1])
        return image, *(
            ((_numbers(photo.shape[axis]) + 0.5) / scale).clamp(max=side - 1).long()
            for axis, side in ((1, self.height), (2, self.width))
        )
