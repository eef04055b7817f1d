import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import balanced_accuracy_score

from trainmake.tasks.base import Scored
from trainmake.tasks.classification import review, scores

LOGITS = np.random.default_rng(0).normal(0, 2, (4000, 4)) + np.array([2, 0, 0, 0])
LABEL = (LOGITS + np.random.default_rng(1).gumbel(size=LOGITS.shape)).argmax(1)
"""Drawn from the softmax, so that these logits are calibrated."""


@pytest.mark.parametrize("factor", [0.25, 3])
def test_calibration_undoes_too_much_or_too_little_confidence(factor):
    found = scores.calibration(LABEL, factor * LOGITS, multilabel=False)
    assert found * factor == pytest.approx(1, abs=0.06)
    before, after = (
        scores.accuracies(LABEL, each * factor * LOGITS, np.arange(len(LABEL)))
        for each in (1, found)
    )
    assert before["calibration_error"] > 0.1 > 0.025 > after["calibration_error"]


def test_a_few_right_answers_do_not_make_it_certain():
    logits = np.eye(4)
    factor = scores.calibration(np.arange(4), logits, multilabel=False)
    assert 0.8 < softmax(factor * logits[0]).max() < 0.9


def test_scores_agree_with_scikit_learn_and_fewer_photos_widen_their_intervals():
    many, few = (
        scores.accuracies(LABEL[:count], LOGITS[:count], np.arange(count)) for count in (4000, 100)
    )
    assert many["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(LABEL, LOGITS.argmax(1))
    )
    for name in ("accuracy", "balanced_accuracy"):
        (low, high), (lower, higher) = many[f"{name}_interval"], few[f"{name}_interval"]
        assert low < many[name] < high
        assert higher - lower > 4 * (high - low)


def test_a_category_with_no_positive_is_named_and_left_out(tmp_path):
    target, logits = np.array([[1, 0], [0, 0], [1, 0]]), np.array([[3, 0], [2, 0], [1, 0]])
    classes = scores.Classes(["$cat", "dog"], multilabel=True)
    assert classes.score(target, logits) == pytest.approx((1 + 2 / 3) / 2)
    summary = review.each_class(classes, {"val": Scored([], target, {"logits": logits})}, tmp_path)
    assert summary["classes_left_out"] == ["dog"]


def test_each_class_has_its_recall_and_its_precision(tmp_path):
    classes, label = scores.Classes(["a", "b", "c"], multilabel=False), np.array([0, 0, 0, 1, 2])
    scored = Scored([], label, {"logits": np.eye(3)[[0, 0, 1, 1, 1]]})
    rows = review.each_class(classes, {"val": scored}, tmp_path)["per_class"]
    assert [(row["recall"], row["precision"]) for row in rows] == [
        (0.6667, 1),
        (1, 0.3333),
        (0, None),
    ]
