"""How well a classifier does, and how far the held-out set lets that be known."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from trainmake.recipes.classes import Classes
from trainmake.tables.rows import Array

_RESAMPLES = 200
_BINS = 15


def probabilities(logits: Array, *, multilabel: bool) -> Array:
    return special.expit(logits) if multilabel else special.softmax(logits, 1)


def _resampled(count: int, score: Callable[[Array], float]) -> Array:
    random = np.random.default_rng(0)
    return np.array([score(random.integers(count, size=count)) for _ in range(_RESAMPLES)])


def _interval(count: int, score: Callable[[Array], float]) -> list[float]:
    """95%: the score, less and plus two standard errors of a bootstrap over the photos."""
    centre, spread = score(np.arange(count)), 1.96 * _resampled(count, score).std()
    return [max(centre - spread, 0.0), min(centre + spread, 1.0)]


def calibration_error(confidence: Array, right: Array) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def figures(classes: Classes, label: Array, logits: Array) -> dict[str, Any]:
    """Each score by its name, with its 95% interval under `<name>_interval`."""
    if classes.multilabel:
        interval = _interval(len(label), lambda rows: classes.score(label[rows], logits[rows]))
        return {"map": classes.score(label, logits), "map_interval": interval}
    right, confidence = logits.argmax(1) == label, probabilities(logits, multilabel=False).max(1)

    def balanced(rows: Array) -> float:
        counts, hits = np.bincount(label[rows]), np.bincount(label[rows], right[rows])
        return float(np.mean(hits[counts > 0] / counts[counts > 0]))

    def gap(rows: Array) -> float:
        return calibration_error(confidence[rows], right[rows])

    wilson = stats.binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    found = {"accuracy": float(right.mean()), "accuracy_interval": list(map(float, wilson))}
    for name, score in (("balanced_accuracy", balanced), ("calibration_error", gap)):
        found |= {
            name: score(np.arange(len(label))),
            f"{name}_interval": _interval(len(label), score),
        }
    return found


def calibration(label: Array, logits: Array, *, multilabel: bool) -> float:
    """The factor on the logits under which the labels are likeliest."""
    # Platt's doubt in every label keeps the factor finite when no photo is wrong.
    doubt, logits = 1 / (len(label) + 2), logits.astype(np.float64)

    def loss(logarithm: float) -> float:
        scaled = logits * np.exp(logarithm)
        if multilabel:
            target = label * (1 - 2 * doubt) + doubt
            return float(np.mean(np.logaddexp(0, scaled) - target * scaled))
        chances = special.log_softmax(scaled, 1)
        return -float(
            (1 - doubt) * chances[np.arange(len(label)), label].mean() + doubt * chances.mean()
        )

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))


def chance_of_loss(classes: Classes, label: Array, before: Array, after: Array) -> float:
    """How often the second logits would score this much worse by luck alone, if they were no worse."""
    if classes.multilabel:

        def gain(rows: Array) -> float:
            return classes.score(label[rows], after[rows]) - classes.score(
                label[rows], before[rows]
            )

        return float(np.mean(_resampled(len(label), gain) >= 0))
    was, now = before.argmax(1) == label, after.argmax(1) == label
    return float(stats.binom.sf((was & ~now).sum() - 1, (was != now).sum(), 0.5))
