"""A regressor's errors. `truth` is (N,T), with NaN where a value is missing."""

import numpy as np

from trainmake.tables.rows import Array


def mean_errors(truth: Array, found: Array, power: int = 1) -> Array:
    """Return (T,): each value's mean of |error| to the `power`, or NaN for a value that no row has."""
    errors = np.abs(found.astype(np.float64) - truth) ** power
    return np.ma.masked_array(errors, np.isnan(truth)).mean(0).filled(np.nan)
