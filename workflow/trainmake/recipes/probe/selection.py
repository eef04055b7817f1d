"""Fitting the linear classifier, and choosing its penalty and channels inside the train split."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_expit, log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold

from trainmake.recipes.probe.settings import ProbeSettings
from trainmake.tables.rows import Array
from trainmake.tasks.classification.scores import Classes

_SELECTION_ROWS = 20_000
_CERTAIN = 20.0
"""The bias of a class that every training row has. A class that no row has gets its negative."""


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
    target: csr_array,
    penalties: Sequence[float],
    top_k: int | None,
    multilabel: bool,
) -> tuple[Array, Array]:
    """Fit each of P penalties. Return (P,classes,D) weights and (P,classes) biases for raw features."""
    mean, deviation = features.mean(0), np.maximum(features.std(0), 1e-6)
    standard = (features - mean) / deviation
    weights = np.zeros((len(penalties), target.shape[1], features.shape[1]))
    counts = np.bincount(target.indices, minlength=target.shape[1])
    biases = np.tile(np.where(counts == len(features), _CERTAIN, -_CERTAIN), (len(penalties), 1))
    varied = np.flatnonzero((counts > 0) & (counts < len(features)))
    if multilabel or top_k:
        by_class = target.tocsc()
        for place in varied:
            positive = by_class[:, [place]].toarray()[:, 0]
            # On standardised channels, this ranks them as their F statistic does.
            channels = np.sort(np.argsort(-np.abs(standard[positive].mean(0)))[:top_k])
            for number, model in enumerate(
                _regressions(standard[:, channels] if top_k else standard, positive, penalties)
            ):
                weights[number, place, channels] = model.coef_[0]
                biases[number, place] = model.intercept_[0]
    elif len(varied):
        # For two classes scikit-learn fits one logit, so each class gets half, with opposite signs.
        share = np.array([[-0.5], [0.5]]) if len(varied) == 2 else np.ones((1, 1))
        for number, model in enumerate(_regressions(standard, target.indices, penalties)):
            weights[number, varied] = share * model.coef_
            biases[number, varied] = share[:, 0] * model.intercept_
    weights /= deviation
    return weights, biases - weights @ mean


def folds(groups: Sequence[str | None], count: int) -> Iterator[tuple[Array, Array]]:
    """Return each fold's training and held-out positions. A group is never split between the two."""
    # A group is known by its first row, so that renaming it changes no fold.
    firsts: dict[str, int] = {}
    names = [firsts.setdefault(group, n) if group else n for n, group in enumerate(groups)]
    if any(groups) and len(set(names)) > 1:
        return GroupKFold(min(count, len(set(names)))).split(names, groups=names)
    return KFold(min(count, len(names))).split(names)


def cross_validate(
    features: Array,
    target: csr_array,
    groups: Sequence[str | None],
    classes: Classes,
    settings: ProbeSettings,
    seed: int,
) -> dict[float, float]:
    """Score each penalty by its log-likelihood, since on a small fold accuracy ties and mAP is noisy."""
    penalties = sorted(set(settings.penalties), reverse=True)
    rows = np.random.default_rng(seed).permutation(len(features))[:_SELECTION_ROWS]
    scores = []
    for inside, outside in folds([groups[row] for row in rows], settings.folds):
        fold = features[rows[inside]], target[rows[inside]]
        weights, biases = fit(*fold, penalties, settings.top_k, classes.multilabel)
        logits = features[rows[outside]] @ weights.transpose(0, 2, 1) + biases[:, None]
        truth = target[rows[outside]].toarray().astype(np.float32)
        if classes.multilabel:
            likelihoods = log_expit((2 * truth - 1) * logits)
        else:
            likelihoods = truth * log_softmax(logits, 2)
        scores.append(likelihoods.sum(2).mean(1))
    return dict(zip(penalties, map(float, np.mean(scores, 0)), strict=True))


def out_of_fold(
    features: Array,
    target: csr_array,
    groups: Sequence[str | None],
    classes: Classes,
    settings: ProbeSettings,
    penalty: float,
    seed: int,
) -> Iterator[tuple[Array, Array]]:
    """Yield each fold's rows, and their logits from a probe that was fitted to the other folds."""
    rows = np.random.default_rng(seed).permutation(len(features))
    for inside, outside in folds([groups[row] for row in rows], settings.folds):
        known = rows[inside]
        weights, biases = fit(
            features[known], target[known], [penalty], settings.top_k, classes.multilabel
        )
        yield rows[outside], features[rows[outside]] @ weights[0].T + biases[0]
