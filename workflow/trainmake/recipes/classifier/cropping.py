"""Whether any part of a photo shows its class, as in a heap of fruit and not on a part with one small defect.

Only then do tight crops keep their labels, and they then teach more than whole photos do.
"""

import numpy as np

from trainmake.recipes.base import ridge
from trainmake.tables.rows import Array

PHOTOS = 1000
TIGHT = {"min_crop": 0.12, "max_crop": 0.7, "rotation": 10.0, "train_scale": 0.8}
_LEAST_SKILL, _LEAST_KEPT = 0.55, 0.75


def _skill(features: Array, labels: Array) -> float:
    """Return a quick model's accuracy, on a scale from 0 for the commonest class to 1 for no mistake."""
    standard = (features - features.mean(0)) / (features.std(0) + 1e-3)
    truth = (labels[:, None] == np.unique(labels)).astype(float)
    answers = ridge.left_out_answers(ridge.similarities(standard, standard), truth)
    accuracy, chance = np.mean(answers.argmax(1) == truth.argmax(1)), truth.mean(0).max()
    return float((accuracy - chance) / max(1 - chance, 1e-9))


def parts_show_the_class(whole: Array, cropped: Array, labels: Array) -> bool:
    """`whole` and `cropped` are a network's (N,D) features for the photos and for a tight crop of each."""
    return _skill(cropped, labels) >= max(_LEAST_SKILL, _LEAST_KEPT * _skill(whole, labels))
