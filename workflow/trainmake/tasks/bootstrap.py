"""Bootstrap confidence intervals for a score, from resampling the held-out photos."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trainmake.tables.rows import Array

_RESAMPLES = 200


def resampled(count: int, score: Callable[[Array], float | list[float]]) -> Array:
    random = np.random.default_rng(0)
    return np.array([score(random.integers(count, size=count)) for _ in range(_RESAMPLES)])


def figure(
    name: str, count: int, score: Callable[[Array], float], most: float = math.inf
) -> dict[str, Any]:
    return with_interval(name, score(np.arange(count)), resampled(count, score), most)


def margin(resamples: Array) -> float:
    """Return half the width of a 95% interval, from the bootstrap standard error."""
    return 1.96 * float(resamples.std())


def with_interval(name: str, centre: float, resamples: Array, most: float) -> dict[str, Any]:
    """Return a score and its 95% interval, clipped to [0, `most`]."""
    spread = margin(resamples)
    return {
        name: centre,
        f"{name}_interval": [max(centre - spread, 0.0), min(centre + spread, most)],
    }


def mean(name: str, values: Array) -> dict[str, Any]:
    return figure(name, len(values), lambda rows: float(values[rows].mean()))
