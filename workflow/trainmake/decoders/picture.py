"""A decoded picture, whichever kind of file it came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trainmake.decoders.levels import Span

Pixels = NDArray[np.uint8]


class Undecodable(Exception):
    """A file's content cannot be decoded, so trying again would not help."""


@dataclass(frozen=True)
class Picture:
    pixels: Pixels
    """(H,W,3) upright RGB, reduced by `scale` from the full `width` and `height`."""
    width: int
    height: int
    scale: int = 1
    origin: tuple[float, float] = (0.0, 0.0)
    """Where the full-size picture's corner lies in `pixels`."""
    notes: tuple[str, ...] = ()
    span: Span | None = None
    """The range of the file's own values, if it has more than 8 bits."""

    def part(self, window: Sequence[int]) -> "Picture":
        """Return what lies between a left, top, right and bottom. The picture must have its full size."""
        left, top, right, bottom = window
        return Picture(self.pixels[top:bottom, left:right].copy(), right - left, bottom - top)


def refuse_huge(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise Undecodable(f"{width}x{height} is more than max_pixels ({max_pixels})")


def has_shape(size: Sequence[float], other: Sequence[float]) -> bool:
    """Whether one picture could be the other at another scale, allowing for rounding."""
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=0.02)
