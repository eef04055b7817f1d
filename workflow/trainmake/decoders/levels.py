"""Scaling pictures of more than 8 bits to bytes. A dataset has one scale, so that its values stay comparable."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Levels = Sequence[float]
"""The values that become black and white."""


class Span(NamedTuple):
    """The range of one picture's values, without its few most extreme pixels."""

    low: float
    high: float
    is_float: bool


def _present(samples: NDArray[np.generic], no_data: float | None) -> NDArray[np.bool_]:
    values = samples.astype(np.float64)
    return np.isfinite(values) & ~(np.isclose(values, no_data, 1e-6) if no_data else np.False_)


def span_of(samples: NDArray[np.generic], no_data: float | None) -> Span | None:
    step = max(max(samples.shape[:2]) // 512, 1)
    some = samples[::step, ::step]
    values = some[_present(some, no_data)].astype(np.float64).clip(-1e30, 1e30)
    if not values.size:
        return None
    low, high = np.quantile(values, (0.001, 0.999), method="nearest")
    return Span(float(low), float(high), samples.dtype.kind == "f")


def common(spans: NDArray[np.float32], *, is_float: bool) -> list[float] | None:
    """Return the levels that cover (N,2) spans, or None if the usual full scale does.

    They are rounded outwards to quarters of a power of two, so that new pictures seldom change them.
    """
    if not len(spans):
        return None
    low = float(np.quantile(spans[:, 0], 0.01, method="lower"))
    high = float(np.quantile(spans[:, 1], 0.99, method="higher"))
    if high <= low:
        return None
    full_scales = (1.0, 255.0, 65535.0) if is_float else (65535.0,)
    for full in (
        each for each in full_scales if low >= 0 and each / 2 < high - low <= high <= each
    ):
        return None if full == full_scales[0] else [0.0, full]
    step = 2 ** math.ceil(math.log2(high - low)) / 4
    return [math.floor(low / step) * step, math.ceil(high / step) * step]


def to_bytes(
    samples: NDArray[np.generic], no_data: float | None, levels: Levels | None
) -> NDArray[np.uint8]:
    """Scale to uint8. Pixels that equal `no_data`, or are no finite number, become black."""
    present = _present(samples, no_data)
    values = np.where(present, samples, 0).astype(np.float64)
    black, white = levels or _full_scale(values, samples.dtype.kind == "f", no_data, present)
    scaled = (values - black) * (255 / max(white - black, 1e-30))
    return np.rint(scaled.clip(0, 255) * present).astype(np.uint8)


def _full_scale(
    values: NDArray[np.float64], is_float: bool, no_data: float | None, present: NDArray[np.bool_]
) -> tuple[float, float]:
    """Return levels for a picture by itself: 65535 for integers, 1, 255 or 65535 for floats, or a higher peak.

    An integer picture with no-data pixels holds measurements, such as heights, which have no full scale.
    """
    black = float(values.min(initial=0))
    peak = float(values.max(where=present, initial=black)) - black
    if is_float:
        full = next((full for full in (1.0, 255.0) if peak <= 16 * full), 65535.0)
    else:
        full = 1.0 if no_data and not present.all() else 65535.0
    return black, black + max(full, peak)
