"""Masks as arrays. A pixel is a class's place in the layout's `mask_classes`, or `IGNORED`.

A mask of any size stands for its photo, and so does a canvas that has the photo in its top left corner.
"""

import math
import zlib
from collections.abc import Iterable

import numpy as np

from trainmake.tables import canvas
from trainmake.tables.rows import Array

IGNORED = 255
"""A pixel that is neither learnt nor scored. The classes' numbers are all below it."""
BACKGROUND = "background"
Window = tuple[int, int, int, int]
"""The left, top, right and bottom of a part of a photo."""


class Mask:
    """An (H,W) mask, compressed, so that a whole split of large photos fits in memory."""

    def __init__(self, pixels: Array) -> None:
        self.height, self.width = pixels.shape
        self._data = zlib.compress(pixels.astype(np.uint8).tobytes(), 1)

    def pixels(self) -> Array:
        return np.frombuffer(zlib.decompress(self._data), np.uint8).reshape(self.height, self.width)


def column(masks: Iterable[Array]) -> Array:
    """Return (N,) `Mask`s, which may differ in size."""
    return np.array(list(map(Mask, masks)), object)


def _sampled(pixels: Array, height: int, width: int, down: float, across: float) -> Array:
    """Take for each new pixel the old one under its centre. `down` and `across` are the old pixels in a new one."""
    rows, columns = (
        ((np.arange(count) + 0.5) * step).astype(np.intp)
        for count, step in ((height, down), (width, across))
    )
    return pixels.take(columns, 1, mode="clip").take(rows, 0, mode="clip")


def stretched(pixels: Array, height: int, width: int) -> Array:
    """Resize all of a mask to these sides."""
    if pixels.shape == (height, width):
        return pixels
    return _sampled(pixels, height, width, len(pixels) / height, pixels.shape[1] / width)


def fitted(pixels: Array, height: int, width: int) -> Array:
    """Resize a mask to its photo's sides, leaving out any padding."""
    if pixels.shape == (height, width):
        return pixels
    step = canvas.scale_of(pixels.shape[::-1], (width, height))
    return _sampled(pixels, height, width, step, step)


def on_canvas(pixels: Array, size: canvas.Size) -> Array:
    """Scale a mask into the top left corner of a canvas of ignored pixels."""
    (width, height), (across, down) = (
        canvas.fitted_sides(size, pixels.shape[::-1]),
        canvas.sides(size),
    )
    padding = (0, down - height), (0, across - width)
    return np.pad(fitted(pixels, height, width), padding, constant_values=IGNORED)


def areas(pixels: Array) -> Array:
    """Return (256,) counts of a mask's values."""
    counts = np.zeros(IGNORED + 1, np.int64)
    for part in np.array_split(pixels, pixels.size // (1 << 22) + 1):  # `bincount` widens its input
        counts += np.bincount(part.ravel(), minlength=len(counts))
    return counts


def tiles(width: int, height: int, side: int, overlap: float = 0) -> list[Window]:
    """Cover a photo with the fewest evenly spaced squares of that side that overlap by at least that share."""

    def starts(length: int) -> list[int]:
        last = max(length - side, 0)
        spaced = np.linspace(0, last, 1 + math.ceil(last / (side * (1 - overlap))))
        return spaced.round().astype(int).tolist()

    return [
        (left, top, min(left + side, width), min(top + side, height))
        for top in starts(height)
        for left in starts(width)
    ]
