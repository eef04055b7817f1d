"""Area resampling like `INTER_AREA`, for a box with fractional edges, as two sparse products."""

import functools
import math
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from trainmake.tables import canvas

if TYPE_CHECKING:
    from scipy import sparse


@functools.lru_cache(maxsize=256)
def _shares(start: float, end: float, length: int, size: int) -> "sparse.csr_array":
    """Return (size,length) weights: each pixel's share in each of `size` equal parts of the span."""
    from scipy import sparse  # slow to import, and small photos never need it

    edges, step = np.linspace(start, end, size + 1)[:, None], (end - start) / size
    taps = math.ceil(step) + 1
    touched = edges[:-1].astype(int) + np.arange(taps)
    shares = ((edges[1:] - touched).clip(0, 1) - (edges[:-1] - touched).clip(0, 1)) / step
    shares[touched >= length] = 0
    columns, rows = np.minimum(touched, length - 1).ravel(), np.arange(size + 1) * taps
    return sparse.csr_array((shares.astype(np.float32).ravel(), columns, rows), (size, length))


def average(
    pixels: NDArray[np.uint8], box: tuple[float, float, float, float], size: canvas.Size
) -> NDArray[np.uint8]:
    """Average the `box` (left, top, right, bottom) of an (H,W,3) picture down to `size`. Outside is black."""
    values: cv2.typing.MatLike = pixels.astype(np.float32)
    for (start, end), side in zip((box[1::2], box[::2]), canvas.sides(size)[::-1], strict=True):
        rows = _shares(start, end, len(values), side) @ values.reshape(len(values), -1)
        values = cv2.transpose(rows.reshape(side, -1, 3))
    return np.asarray(cv2.convertScaleAbs(values), np.uint8)


def within(
    pixels: NDArray[np.uint8], longest: int | None, *, keep_shape: bool = False
) -> NDArray[np.uint8]:
    """Shrink each side of an (H,W,3) picture to at most `longest`. With `keep_shape`, both shrink alike."""
    if longest is None or max(sides := pixels.shape[1::-1]) <= longest:
        return pixels
    size = [
        max(round(side * longest / max(sides)), 1) if keep_shape else min(side, longest)
        for side in sides
    ]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)
