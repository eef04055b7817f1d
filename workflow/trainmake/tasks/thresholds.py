"""Choosing the score from which a class is flagged. `scores` is (N,), and `wanted` marks the class's photos."""

import math

import numpy as np

from trainmake.config.decide import Costs, Decide
from trainmake.tables.rows import Array

_MARGIN = 0.01


def threshold(scores: Array, wanted: Array, goal: Decide) -> float:
    """Return the threshold that meets the goal. It lies between two scores, so rounding flips no photo."""
    if goal.false_alarms:
        return _above_most(scores[~wanted].astype(np.float64), goal.false_alarms)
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


def _above_most(scores: Array, share: float) -> float:
    """Return a threshold that this share of new scores like these reach, or else one just above them all."""
    rank = min(needed_hits(len(scores), 1 - share), len(scores))
    level = np.sort(scores)[rank - 1]
    step = _MARGIN * max(abs(level), 1)
    return float(level + (scores[scores > level] - level).min(initial=2 * step) / 2)


def shortfall(wanted: Array, goal: Decide, kinds: tuple[str, str]) -> str | None:
    """Say what can be promised, if the photos are too few for the goal. `kinds` names the others and the wanted."""
    share = 1 - goal.false_alarms if goal.false_alarms else goal.recall
    count = int(np.sum(~wanted if goal.false_alarms else wanted))
    if not share or needed_hits(count, share) <= count:
        return None
    if goal.false_alarms:
        promise = f"that at most {1 / (count + 1):.0%} of new ones are flagged"
    else:
        promise = f"a recall of {count / (count + 1):.0%}"
    enough = f", and the goal needs {math.ceil(share / (1 - share) - 1e-9)}" if share < 1 else ""
    return f"the {count} {kinds[not goal.false_alarms]} that chose its threshold can promise only {promise}{enough}"


def needed_hits(count: int, recall: float) -> int:
    """Return how many of `count` photos to flag so that new ones have the recall. It can exceed `count`.

    A new photo is as likely to take any of `count + 1` ranks among these, as in conformal prediction.
    """
    return math.ceil(recall * (count + 1) - 1e-9)


def cost(missed: Array, alarms: Array, costs: Costs) -> Array:
    return costs.missed * missed + costs.false_alarm * alarms
