"""A classifier's scores. `label` is (N,) class numbers, or (N,classes) of zeros and ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from trainmake.tables.blocks import blocks, by_blocks
from trainmake.tables.rows import Array
from trainmake.tasks import bootstrap

_BINS = 15


@dataclass(frozen=True)
class Classes:
    names: list[str]
    multilabel: bool

    def chances(self, logits: Array) -> Array:
        return scipy.special.expit(logits) if self.multilabel else scipy.special.softmax(logits, -1)

    def each_rows_chances(self, logits: Array, dtype: type | None = None) -> Iterator[Array]:
        for rows in blocks(logits):
            yield from self.chances(np.asarray(logits[rows], dtype))

    def likeliest(self, logits: Array) -> Array:
        """Return the labels that the logits favour, in the form of `label`."""
        return by_blocks(lambda rows: rows > 0 if self.multilabel else rows.argmax(1), logits)

    def precisions(self, label: Array, said: Array) -> Array:
        """Return the share of the rows said to have each class that do have it. NaN if there are none."""
        if self.multilabel:
            right, times = ((said > 0) & (label > 0)).sum(0), (said > 0).sum(0)
        else:
            right, times = self.counts(label[said == label]), self.counts(said)
        return np.asarray(right / np.where(times, times, np.nan))

    def counts(self, label: Array) -> Array:
        """Count the rows that have each class."""
        return label.sum(0) if self.multilabel else np.bincount(label, minlength=len(self.names))

    def each(self, label: Array, logits: Array) -> Array:
        """Return each class's average precision if multilabel, else its recall. NaN if it has no rows."""
        return self.each_of_all([(label, logits)])

    def each_of_all(self, splits: Sequence[tuple[Array, Array]]) -> Array:
        """Return `each` for several splits together, given the label and the logits of each."""
        label = np.concatenate([label for label, _ in splits])
        if not self.multilabel:
            said = np.concatenate([self.likeliest(logits) for _, logits in splits])
            return self.precisions(said, label)  # recall is precision with the roles swapped
        from sklearn.metrics import average_precision_score  # slow to import

        scores = np.full(len(self.names), np.nan)
        for place in np.flatnonzero(self.counts(label)):
            column = np.concatenate([logits[:, place] for _, logits in splits])
            scores[place] = average_precision_score(label[:, place] > 0, column)
        return scores

    def score(self, label: Array, logits: Array) -> float:
        if self.multilabel:
            return float(np.nanmean(self.each(label, logits))) if label.any() else 0.0
        return float(np.mean(self.likeliest(logits) == label))


def balanced(label: Array, right: Array) -> float:
    """Return the mean, over the classes that have rows, of the share of their rows that are `right`."""
    counts, hits = np.bincount(label), np.bincount(label, right)
    return float(np.mean(hits[counts > 0] / counts[counts > 0]))


def accuracies(label: Array, logits: Array, clusters: Array) -> dict[str, Any]:
    """Return the scores of a single-label classifier, each with its 95% interval."""
    right = by_blocks(lambda rows: rows.argmax(1), logits) == label
    confidence = by_blocks(lambda rows: scipy.special.softmax(rows, 1).max(1), logits)

    def calibration_error(rows: Array) -> float:
        """The mean gap between confidence and accuracy, over bins of equal width."""
        bins = np.minimum(confidence[rows] * _BINS, _BINS - 1).astype(int)
        return float(np.abs(np.bincount(bins, confidence[rows] - right[rows])).sum() / len(rows))

    return {
        **bootstrap.share("accuracy", right, clusters),
        **bootstrap.figure(
            "balanced_accuracy", clusters, lambda rows: balanced(label[rows], right[rows]), most=1
        ),
        **bootstrap.figure("calibration_error", clusters, calibration_error, most=1),
    }


def calibration(label: Array, logits: Array, *, multilabel: bool) -> float:
    """Return the factor on the logits that maximises the labels' likelihood (temperature scaling)."""
    # Label smoothing keeps the fitted factor finite when no photo is wrong.
    smoothing = 1 / (len(label) + 2)

    def losses(factor: float, rows: Array, truth: Array) -> Array:
        scaled = rows.astype(np.float64) * factor
        if multilabel:
            target = truth * (1 - 2 * smoothing) + smoothing
            return np.asarray((np.logaddexp(0, scaled) - target * scaled).mean(1))
        chances = scipy.special.log_softmax(scaled, 1)
        own = chances[np.arange(len(truth)), truth]
        return np.asarray(-(1 - smoothing) * own - smoothing * chances.mean(1))

    def loss(logarithm: float) -> float:
        return float(by_blocks(partial(losses, np.exp(logarithm)), logits, label).mean())

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))
