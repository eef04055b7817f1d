"""A quick stand-in for a network, which shows what the training photos can teach. It has no randomness."""

import numpy as np

from trainmake.tables.rows import Array

_PENALTIES = (0.03, 0.3, 3.0)


def similarities(rows: Array, others: Array) -> Array:
    """Return the (N,M) Gaussian kernel, whose width follows the spread of `rows`."""
    centre = rows.mean(0)
    first, second = (rows - centre).astype(np.float64), (others - centre).astype(np.float64)
    lengths = np.square(first).sum(1)
    distances = lengths[:, None] + np.square(second).sum(1) - 2 * first @ second.T
    return np.asarray(np.exp(-distances / max(2 * lengths.mean(), 1e-12)))


def left_out_answers(kernel: Array, truth: Array) -> Array:
    """Return (N,K): each row's answer from a kernel ridge regression on all the other rows."""
    mean = truth.mean(0)
    values, vectors = np.linalg.eigh(kernel)

    def residuals(penalty: float) -> Array:
        inverse = vectors / (values + penalty) @ vectors.T
        return np.asarray(inverse @ (truth - mean) / inverse.diagonal()[:, None])

    return truth - min(map(residuals, _PENALTIES), key=lambda each: float(np.square(each).sum()))
