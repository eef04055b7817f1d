"""A detector's scores, and how the gate compares two runs' boxes."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.cocoeval import COCOeval

from support.tasks import scored
from trainmake.tables import boxes
from trainmake.tasks.detection import matching, scores
from trainmake.tasks.detection.task import Detection

TASK = Detection({"classes": ["cat", "dog"], "score_threshold": 0.5})
A, B, C = (0.1, 0.1, 0.3, 0.3), (0.5, 0.5, 0.7, 0.7), (0.1, 0.6, 0.3, 0.8)


def padded(photos):
    return np.array(
        [[*rows, *[(-1, 0, 0, 0, 0, 0)] * (8 - len(rows))] for rows in photos], np.float32
    )


def said(*photos):
    rows = padded(photos)
    return {"labels": rows[..., 0].astype(int), "boxes": rows[..., 1:5], "scores": rows[..., 5]}


def test_the_figures_of_a_case_worked_by_hand():
    truth = padded([[(0, *A, 0), (0, *B, 0)], [(1, *A, 0)]])
    # The dog's box overlaps its truth by 0.72, which passes five of the ten limits.
    found = said([(0, *C, 0.9), (0, *A, 0.8), (0, *B, 0.4)], [(1, 0.1, 0.1, 0.3, 0.244, 0.6)])
    figures = TASK.figures(scored(truth, found))
    assert figures["box_map50"] == pytest.approx((2 / 3 + 1) / 2)
    assert figures["box_map"] == pytest.approx((2 / 3 + 0.5) / 2)
    assert (figures["precision"], figures["recall"], figures["count_error"]) == (2 / 3, 2 / 3, 0)
    assert figures["box_map_interval"][0] < figures["box_map"] < figures["box_map_interval"][1]
    assert TASK.best_threshold(truth, found) == pytest.approx(0.2)


def test_a_difficult_box_or_a_crowd_is_neither_a_miss_nor_a_false_alarm():
    truth = padded([[(0, *A, 0), (0, *B, 1), (0, *C, 1), (0, 0.75, 0, 1, 0.4, 2)]])
    inside_the_crowd = [(0, 0.8, top, 0.9, top + 0.1, 0.9) for top in (0.1, 0.25)]
    figures = TASK.figures(scored(truth, said([*inside_the_crowd, (0, *B, 0.8), (0, *A, 0.7)])))
    assert [figures[key] for key in ("box_map", "precision", "recall")] == pytest.approx([1, 1, 1])
    # Unlike a crowd, a difficult box excuses no small box inside it.
    figures = TASK.figures(scored(truth, said([(0, 0.5, 0.5, 0.55, 0.55, 0.8), (0, *A, 0.7)])))
    assert [figures[key] for key in ("box_map", "precision")] == pytest.approx([0.5, 0.5])


def test_finding_nothing_scores_zero():
    figures = TASK.figures(scored(padded([[(0, *A, 0)], []]), said([], [])))
    assert (figures["box_map"], figures["recall"], figures["count_error"]) == (0, 0, 0.5)


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_a_resample_scores_what_pycocotools_gives_those_photos(seed):
    random = np.random.default_rng(seed)
    start = random.uniform(0, 0.6, (5, 8, 2))
    corners = np.concatenate([start, start + 0.3], 2)
    classes, standing = random.integers(-1, 2, (5, 8, 1)), random.choice([0, 0, 0, 1, 2], (5, 8, 1))
    truth = np.concatenate([classes, corners, standing], 2)
    found = {
        "boxes": corners + random.normal(0, 0.03, corners.shape),
        "scores": random.random((5, 8)),
        "labels": classes[..., 0].clip(0),
    }
    rows = random.integers(5, size=5)
    coco = COCOeval(
        scores._as_dataset([boxes.present(truth[row]) for row in rows], is_truth=True),
        scores._as_dataset([matching.found_in(found, row) for row in rows], is_truth=False),
        "bbox",
    )
    coco.evaluate()
    coco.accumulate()
    wanted = np.ma.masked_less(coco.eval["precision"][..., 0, -1], 0).mean((1, 2)).filled(0)
    with mock.patch.object(scores, "_BLOCK", 2):
        assert scores.AveragePrecision(truth, found).resampled(rows) == pytest.approx(wanted)


def test_the_baseline_finds_what_is_always_in_one_place():
    truth = padded([[(0, *A, 0), (1, n / 10, 0.5, n / 10 + 0.1, 0.6, 0)] for n in range(8)])
    by_class = scores.AveragePrecision(truth, scores.commonest_boxes(truth)).by_class
    assert by_class[0].mean() == pytest.approx(1)
    assert by_class[1].mean() < 0.25


WANTED = [(0, *A, 0.9), (1, *B, 0.6), (0, *C, 0.5999)]


def test_the_gate_takes_the_same_boxes_in_another_order():
    found = said([WANTED[0], (0, *C, 0.59995), (1, *B, 0.59992)])
    assert TASK.comparison.mismatch(said(WANTED), found, 1e-4, {}) is None
    assert TASK.agree(said(WANTED), found).all()


@pytest.mark.parametrize(
    "rows",
    [
        [],
        WANTED[:2],
        [*WANTED[:2], (1, *C, 0.5999)],
        [*WANTED[:2], (0, *C, 0.58)],
        [(label, left + 0.02, *rest) for label, left, *rest in WANTED],
        [*WANTED[:2], (0, np.nan, *C[1:], 0.5999)],
    ],
)
def test_the_gate_refuses_a_missing_moved_relabelled_or_rescored_box(rows):
    assert TASK.comparison.mismatch(said(WANTED), said(rows), 1e-4, {})


def test_runs_disagree_only_over_boxes_that_are_clearly_past_the_threshold():
    assert list(TASK.agree(said([(0, *A, 0.52)], [(0, *A, 0.7)]), said([], []))) == [True, False]
