"""Choosing the score from which a class is flagged. `scores` is (N,), and `wanted` marks the class's photos."""

import math

import numpy as np

from trainmake.config.decide import Costs, Decide
from trainmake.tables.rows import Array


def threshold(scores: Array, wanted: Array, goal: Decide) -> float:
    """Return the threshold that meets the goal. It lies between two scores, so rounding flips no photo."""
    levels, places = np.unique(-scores.astype(np.float64), return_inverse=True)
    # Candidate n flags the n highest levels, from none of them to all.
    padded = -np.concatenate([[levels[0] - 2], levels, [levels[-1] + 2]])
    candidates = (padded[:-1] + padded[1:]) / 2
    hits, alarms = (np.append(0, np.bincount(places, each).cumsum()) for each in (wanted, ~wanted))
    count = int(wanted.sum())
    if goal.recall:
        best = np.argmax(hits >= min(needed_hits(count, goal.recall), count))
    elif goal.costs:
        best = np.argmin(cost(count - hits, alarms, goal.costs))
    else:
        best = np.argmax(2 * hits / (count + hits + alarms))
    return float(candidates[best])


def needed_hits(count: int, recall: float) -> int:
    """Return how many of `count` photos to flag so that new ones have the recall. It can exceed `count`.

    A new photo is as likely to take any of `count + 1` ranks among these, as in conformal prediction.
    """
    return math.ceil(recall * (count + 1) - 1e-9)


def cost(missed: Array, alarms: Array, costs: Costs) -> Array:
    return costs.missed * missed + costs.false_alarm * alarms
