"""How far a held-out set lets a score be known, by resampling its photos."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from trainmake.tables.rows import Array

_RESAMPLES = 200


def resampled(count: int, score: Callable[[Array], float]) -> Array:
    random = np.random.default_rng(0)
    return np.array([score(random.integers(count, size=count)) for _ in range(_RESAMPLES)])


def figure(
    name: str, count: int, score: Callable[[Array], float], most: float = math.inf
) -> dict[str, Any]:
    """A score that lies between 0 and `most`, and its 95% interval from the standard error."""
    centre, spread = score(np.arange(count)), 1.96 * float(resampled(count, score).std())
    return {
        name: centre,
        f"{name}_interval": [max(centre - spread, 0.0), min(centre + spread, most)],
    }
