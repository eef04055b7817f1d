"""Confidence intervals for a score. The photos of one scene are no independent samples, so whole scenes are resampled."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from trainmake.tables.rows import Array

_RESAMPLES = 200
_LEAST_CLUSTERS = 5


def scenes_of(records: Sequence[Mapping[str, Any]]) -> list[object]:
    """Return each record's scene. A record without one is a scene by itself."""
    return [each.get("scene", (each["split"], each["id"])) for each in records]


def clusters_of(records: Sequence[Mapping[str, Any]]) -> Array:
    """Return (N,) cluster numbers: the scenes, with any that dominates the photos cut into consecutive runs."""
    longest = math.ceil(len(records) / _LEAST_CLUSTERS)
    taken, numbers, found = Counter[object](), dict[object, int](), []
    for scene in scenes_of(records):
        found.append(numbers.setdefault((scene, taken[scene] // longest), len(numbers)))
        taken[scene] += 1
    return np.array(found, int)


def resampled(clusters: Array, score: Callable[[Array], float | list[float]]) -> Array:
    """Return the score of each resample. `score` takes row positions, which may repeat."""
    random, numbers = np.random.default_rng(0), np.unique(clusters, return_inverse=True)[1]
    count, rows = numbers.max() + 1, np.arange(len(numbers))
    draws = (
        np.bincount(random.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
    )
    return np.array([score(np.repeat(rows, times[numbers])) for times in draws])


def _student(count: int) -> float:
    """Return the multiple of a standard error that covers 95%, if the error is estimated from `count` samples."""
    from scipy.special import stdtrit  # planning does not need SciPy

    return float(stdtrit(max(count - 1, 1), 0.975))


def margin(resamples: Array, clusters: Array) -> float:
    """Return half the width of a 95% interval, from the bootstrap standard error and Student's t."""
    count = max(len(np.unique(clusters)), 2)
    return float(_student(count) * resamples.std() * math.sqrt(count / (count - 1)))


def with_interval(name: str, centre: float, spread: float, most: float) -> dict[str, Any]:
    """Return a score and its interval, clipped to [0, `most`]."""
    return {
        name: centre,
        f"{name}_interval": [max(centre - spread, 0.0), min(centre + spread, most)],
    }


def figure(
    name: str, clusters: Array, score: Callable[[Array], float], most: float = math.inf
) -> dict[str, Any]:
    spread = margin(resampled(clusters, score), clusters)
    return with_interval(name, score(np.arange(len(clusters))), spread, most)


def mean(name: str, values: Array, clusters: Array) -> dict[str, Any]:
    return figure(name, clusters, lambda rows: float(values[rows].mean()))


def share(name: str, marks: Array, clusters: Array) -> dict[str, Any]:
    """Return the share of the marks that are true, with Wilson's interval for their effective number."""
    numbers, value = np.unique(clusters, return_inverse=True)[1], float(marks.mean())
    variance = np.square(np.bincount(numbers, marks - value)).sum() / len(marks) ** 2
    # Marks that all agree do not show how alike a scene's photos are, so each scene then counts once.
    fewest = len(marks) ** 2 / np.square(np.bincount(numbers)).sum()
    count = np.clip(value * (1 - value) / variance, fewest, len(marks)) if variance else fewest
    count *= (
        _student(len(marks)) / _student(numbers.max() + 1)
    ) ** 2  # Korn and Graubard's correction
    z = 1.959964
    centre = (value + z**2 / (2 * count)) / (1 + z**2 / count)
    spread = (
        z * math.sqrt(value * (1 - value) / count + (z / (2 * count)) ** 2) / (1 + z**2 / count)
    )
    bounds = [float(max(centre - spread, 0)), float(min(centre + spread, 1))]
    return {name: value, f"{name}_interval": bounds}
