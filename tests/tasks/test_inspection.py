"""The threshold and the scores of passing and failing photos."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from trainmake.config.decide import Decide
from trainmake.errors import UserError
from trainmake.export.requirements import Requirements
from trainmake.tables import masks
from trainmake.tasks.anomaly import condition, pixels
from trainmake.tasks.inspection.scores import Inspected, auroc, choose_threshold, figures
from trainmake.tasks.registry import DECISION_SCORES
from trainmake.tasks.segmentation.scores import PixelCounts

FEW_ALARMS = Decide(false_alarms=0.05)


def inspected(is_defective, scores, threshold=0.5, ids=None, groups=None):
    records = [{"id": id_, "split": "val"} for id_ in ids or range(len(scores))]
    records = (
        [r | {"group": g} for r, g in zip(records, groups, strict=True)] if groups else records
    )
    return Inspected(
        records,
        np.array(is_defective, bool),
        np.array(scores, float),
        np.array(scores) >= threshold,
    )


@pytest.mark.parametrize("count", [19, 39, 200])
def test_new_good_photos_are_rejected_at_the_wanted_rate(count):
    random = np.random.default_rng(0)
    chosen = [
        choose_threshold(inspected([0] * count, 1 + random.random(count)), FEW_ALARMS)
        for _ in range(400)
    ]
    assert 0.035 < np.mean([max(2 - threshold, 0) for threshold, _ in chosen]) <= 0.053
    assert not any(cautions for _, cautions in chosen)


def test_defects_do_not_move_a_threshold_for_false_alarms_and_too_few_photos_promise_less():
    good = [1.0, 1.2, 0.9, 1.1]
    threshold, (caution,) = choose_threshold(inspected([0] * 4, good), FEW_ALARMS)
    assert (
        choose_threshold(inspected([0] * 4 + [1, 1], [*good, 0.2, 9]), FEW_ALARMS)[0] == threshold
    )
    assert 1.2 < threshold < 1.25
    assert "at most 20% of new ones are flagged, and the goal needs 19" in caution
    with pytest.raises(UserError, match="no val photo is defective"):
        choose_threshold(inspected([0] * 4, good), Decide(recall=0.9))


def test_a_part_fails_with_any_of_its_photos_and_a_photo_with_any_of_its_tiles():
    photos = inspected([1, 0, 0, 0, 0, 0], [0.1, 0.2, 0.9, 0.1, 0.1, 0.1], groups=list("aabbcc"))
    found = figures(photos, FEW_ALARMS)
    assert [
        found[key] for key in ("caught", "false_alarms", "group_caught", "group_false_alarms")
    ] == [0, 0.2, 0, 0.5]
    tiles = inspected(
        [1, 0, 0, 0], [0.1, 0.9, 0.1, 0.1], ids=["a:0,0", "a:64,0", "b:0,0", "b:64,0"]
    )
    found = figures(tiles, FEW_ALARMS)
    assert (found["caught"], found["false_alarms"], "group_caught" in found) == (1, 0, False)


def test_the_auroc_counts_ties_and_its_interval_covers_the_truth():
    random, truth, covered = np.random.default_rng(0), np.arange(60) < 12, []
    tied = random.integers(4, size=60) + truth
    assert auroc(truth, tied) == pytest.approx(roc_auc_score(truth, tied))
    for _ in range(200):  # normal scores 2.326 apart have an AUROC of 0.95
        low, high = figures(inspected(truth, random.normal(2.326 * truth)), FEW_ALARMS)[
            "auroc_interval"
        ]
        covered.append(low <= 0.95 <= high)
    assert np.mean(covered) > 0.93
    assert 0.8 < figures(inspected(truth, truth), FEW_ALARMS)["auroc_interval"][0] < 0.97


def test_the_pixel_score_ignores_a_defect_without_a_mask():
    mask = np.zeros((40, 40), np.uint8)
    mask[:10, :10] = 1
    truth = pixels.truth_of(np.array([True, False, True]), [(0, mask)], ["background", "crack"])
    heat = np.random.default_rng(0).random((3, 8, 8), np.float32)
    heat[0, :2, :2] += 3
    heat[2] += 9
    rows = np.arange(3)
    assert pixels.auroc_on_rows(truth, heat)(rows) > 0.99
    assert pixels.auroc_on_rows(truth, heat[:, ::-1].copy())(rows) < 0.7
    assert pixels.auroc_on_rows(truth[1:], heat[1:]) is None


@pytest.mark.parametrize(
    ("labels", "stated", "wanted"),
    [
        ("good bent -", [], [False, True, None]),
        ("OK_front not_ok abnormal", [], [False, True, True]),
        ("red blue -", [], [False, False, False]),
        ("red blue good", ["Red", "blue"], [False, False, True]),
    ],
)
def test_good_photos_are_those_of_the_normal_classes(labels, stated, wanted):
    layout = {
        "classes": [{"id": n, "name": n} for n in labels.split() if n != "-"],
        "multilabel": False,
    }
    records = [{"split": "train"} | ({"label": n} if n != "-" else {}) for n in labels.split()]
    normal = condition.normal_classes(layout, stated)
    assert condition.conditions(records, layout, normal) == wanted
    assert all(condition.conditions([r | {"marked": True} for r in records], layout, normal))


def test_a_flat_training_folder_is_good_beside_labelled_test_folders():
    layout = {"classes": [{"id": n, "name": n} for n in ("bent", "good")], "multilabel": False}
    records = [{"split": "train"}, {"split": "test", "label": "bent"}, {"split": "test"}]
    assert condition.conditions(records, layout, ["good"]) == [False, True, None]


def test_a_false_crack_ranks_below_a_crack_that_was_found():
    blank = np.zeros((40, 40), np.uint8)
    crack, half, speck = blank.copy(), blank.copy(), blank.copy()
    crack[10:14], half[10:12], speck[0, :2] = 1, 1, 1
    counts = PixelCounts.of(
        masks.column([blank, crack, blank]), masks.column([speck, half, blank]), 2
    )
    false, found, right = counts.photo_mious()
    assert false < 0.5 < found < right == 1


def test_a_file_that_rejects_everything_meets_no_requirement():
    required = Requirements(bounds={"caught": 0.9}, higher_is_better=DECISION_SCORES, model={})
    scores = {"n_test": 50, "test_caught": 1, "test_false_alarms": 1}
    assert "at random" in required.shortfall({"scores": scores})
    assert required.shortfall({"scores": scores | {"test_false_alarms": 0.1}}) is None
