"""Ranking unlabelled photos by how much a label for each would teach.

A photo is worth the photos that resemble it, doubtful ones more, less what labelled photos and those ranked
before it already cover. That prefers a typical photo of a doubtful kind to an odd one, and no kind twice.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from trainmake.tables.rows import Array

ROWS = 20_000
"""The most unlabelled photos that are looked at."""
COMPARED = 4000
"""The most doubtful of those are compared with each other, and with as many labelled photos."""
_NEIGHBOUR = 5
"""Two photos resemble each other within about the distance from a typical one to this neighbour of it."""


def ranked(doubt: Array, unlabelled: Array, labelled: Array) -> list[int]:
    """Return the rows of the (N,D) `unlabelled` features, the most worth labelling first."""
    order = np.lexsort([np.random.default_rng(0).random(len(doubt)), -doubt])
    pool, rest = order[:COMPARED], order[COMPARED:]
    centre = unlabelled.mean(0)
    ours, theirs = (_directions(rows - centre) for rows in (unlabelled[pool], labelled))
    distances = 1 - ours @ ours.T
    neighbour = min(_NEIGHBOUR, len(pool) - 1)
    reach = max(float(np.median(np.partition(distances, neighbour)[:, neighbour])), 1e-3)
    covered = np.exp(((ours @ theirs.T).max(1, initial=-np.inf) - 1) / reach)
    # A model can be sure of a kind that it has never seen, so doubt only doubles a photo's weight.
    chosen = _most_covering(np.exp(-distances / reach), covered, 1 + doubt[pool].astype(np.float32))
    return [*pool[list(chosen)].tolist(), *rest.tolist()]


def _directions(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9), np.float32)


def _most_covering(likeness: Array, covered: Array, weights: Array) -> Iterator[int]:
    """Yield rows by their gain in weighted cover. A gain can only fall, so few need to be measured again."""
    waiting = [(-np.inf, row) for row in range(len(weights))]
    while waiting:
        _, row = heapq.heappop(waiting)
        entry = -float((likeness[row] - covered).clip(0) @ weights), row
        if waiting and entry > waiting[0]:
            heapq.heappush(waiting, entry)
        else:
            covered = np.maximum(covered, likeness[row])
            yield row
