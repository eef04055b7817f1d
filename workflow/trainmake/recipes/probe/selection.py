"""Fitting the linear classifier, and choosing its penalty and channels inside the train split."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from trainmake.data.rows import Array
from trainmake.recipes.classes import Classes
from trainmake.recipes.probe.settings import ProbeSettings

_SELECTION_ROWS = 20_000
_CERTAIN = 20.0
"""The logit of a class that is in every training row, or negated in none."""


def _regressions(
    features: Array, labels: Array, penalties: Sequence[float]
) -> Iterator[LogisticRegression]:
    model = LogisticRegression(max_iter=300, warm_start=True)
    for penalty in penalties:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.set_params(C=1 / (penalty * len(features))).fit(features, labels)
        yield model


def fit(
    features: Array,
    target: Array,
    penalties: Sequence[float],
    top_k: int | None,
    *,
    multilabel: bool,
) -> tuple[Array, Array]:
    """For each penalty, weights (P,classes,D) and biases (P,classes) that take raw features."""
    mean, deviation = features.mean(0), np.maximum(features.std(0), 1e-6)
    standard = (features - mean) / deviation
    weights = np.zeros((len(penalties), target.shape[1], features.shape[1]))
    biases = np.tile(np.where(target.all(0), _CERTAIN, -_CERTAIN), (len(penalties), 1))
    varied = np.flatnonzero(target.any(0) & ~target.all(0))
    if multilabel or top_k:
        for place in varied:
            positive = target[:, place] > 0
            # On standardised channels, this ranks them as their F statistic does.
            channels = np.sort(np.argsort(-np.abs(standard[positive].mean(0)))[:top_k])
            for number, model in enumerate(
                _regressions(standard[:, channels] if top_k else standard, positive, penalties)
            ):
                weights[number, place, channels], biases[number, place] = (
                    model.coef_[0],
                    model.intercept_[0],
                )
    elif len(varied):
        # For two classes scikit-learn fits one logit, which is shared out here.
        share = np.array([[-0.5], [0.5]]) if len(varied) == 2 else np.ones((1, 1))
        for number, model in enumerate(_regressions(standard, target.argmax(1), penalties)):
            weights[number, varied], biases[number, varied] = (
                share * model.coef_,
                share[:, 0] * model.intercept_,
            )
    weights /= deviation
    return weights, biases - weights @ mean


def cross_validate(
    features: Array, target: Array, classes: Classes, settings: ProbeSettings, seed: int
) -> dict[float, float]:
    """Each penalty's mAP, or for one class a photo its log-likelihood, which ties less than accuracy."""
    penalties = sorted(set(settings.penalties), reverse=True)
    rows = np.random.default_rng(seed).permutation(len(features))[:_SELECTION_ROWS]
    scores = []
    for inside, outside in KFold(min(settings.folds, len(rows))).split(rows):
        weights, biases = fit(
            features[rows[inside]],
            target[rows[inside]],
            penalties,
            settings.top_k,
            multilabel=classes.multilabel,
        )
        logits, truth = (
            features[rows[outside]] @ weights.transpose(0, 2, 1) + biases[:, None],
            target[rows[outside]],
        )
        scores.append(
            [
                classes.score(truth, each)
                if classes.multilabel
                else (truth * log_softmax(each, 1)).sum(1).mean()
                for each in logits
            ]
        )
    return dict(zip(penalties, map(float, np.mean(scores, 0)), strict=True))
