from trainmake.overview.report.scores import ScoreTable


def test_a_true_score_leads_and_each_baseline_stands_under_its_own_score_and_split():
    summary = {
        "metric": "val_agreement_miou",
        "val_agreement_miou": 0.9,
        "test_pixel_accuracy": 0.8,
        "test_miou": 0.7,
        "test_miou_interval": [0.6, 0.75],
        "n_test": 20,
        "baseline": {"name": "a guess", "test_miou": 0.2, "val_agreement_miou": 0.3},
    }
    assert ScoreTable.of(summary).splits == ["test", "val"]
    assert list(ScoreTable.of(summary).rows.items()) == [
        ("mIoU", [(0.7, [0.6, 0.75]), (None, None)]),
        ("mIoU of a guess", [(0.2, None), (None, None)]),
        ("agreement with the teacher (mIoU)", [(None, None), (0.9, None)]),
        ("agreement with the teacher (mIoU) of a guess", [(None, None), (0.3, None)]),
        ("pixel accuracy", [(0.8, None), (None, None)]),
    ]
