"""Drawing only some of a picture's pixels in each training step.

Packets are smooth, so neighbouring pixels give nearly the same gradient. Drawing every second row
and column halves the cost of the decoder's part of a step, and trains as well.
"""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


class Window(NamedTuple):
    """The pixels at x = `left` + `line` and y = `top` + `line`, in the renderer's coordinates.

    All three are tensors, so that a compiled network serves every window.
    """

    line: Tensor
    left: Tensor
    top: Tensor


@dataclass(frozen=True)
class Subsample:
    rows: slice
    columns: slice

    @classmethod
    def at(cls, step: int, size: int, stride: int) -> "Subsample":
        """Return a step's pixels. Consecutive steps take every offset in turn, and so every pixel."""
        span = (size // stride - 1) * stride + 1
        offsets = size - span + 1
        top, left = divmod(step % offsets**2, offsets)
        return cls(slice(top, top + span, stride), slice(left, left + span, stride))

    def of(self, images: Tensor) -> Tensor:
        return images[..., self.rows, self.columns].contiguous()

    def window(self, line: Tensor) -> Window | None:
        """Return these pixels' place among the coordinates `line`, or None if they are the whole picture."""
        stride = self.rows.step
        if stride == 1:
            return None
        first = line[::stride][: len(line) // stride].contiguous()
        return Window(first, line[self.columns.start].clone(), line[self.rows.start].clone())
