import numpy as np
import pytest
import torch

from support.tasks import scored
from trainmake.config.decide import Decide
from trainmake.errors import UserError
from trainmake.recipes.classifier.novelty import Novelty
from trainmake.tasks.classification.decisions import NEVER, Decisions
from trainmake.tasks.classification.scores import Classes
from trainmake.tasks.thresholds import threshold

COSTS = {"missed": 20, "false_alarm": 1}


def drawn(seed, count=120):
    """Scores with many ties, and marks for the photos of the class, which tend to score higher."""
    random = np.random.default_rng(seed)
    wanted = np.arange(count) < count // 4
    return (random.normal(size=count) + 1.5 * wanted).round(1 + seed % 3), wanted


@pytest.mark.parametrize("seed", range(9))
def test_no_threshold_costs_less_or_has_a_better_f1_than_the_chosen(seed):
    scores, wanted = drawn(seed)

    def cost(said):
        return 20 * (wanted & ~said).sum() + (said & ~wanted).sum()

    def f1_loss(said):
        return -(said & wanted).sum() / (said.sum() + wanted.sum())

    for goal, loss in ((Decide(costs=COSTS), cost), (Decide(), f1_loss)):
        chosen = threshold(scores, wanted, goal)
        assert loss(scores >= chosen) == min(loss(scores >= each) for each in [*scores, np.inf])
        assert np.abs(scores - chosen).min() > 1e-4


def test_a_wanted_recall_holds_on_val_and_on_average_on_new_photos():
    on_new = []
    for seed in range(300):
        (scores, wanted), (new, _) = drawn(seed), drawn(seed + 3000)
        chosen = threshold(scores, wanted, Decide(recall=0.9))
        assert np.mean(scores[wanted] >= chosen) >= 0.9
        on_new.append(np.mean(new[wanted] >= chosen))
    assert 0.895 < np.mean(on_new) < 0.93
    assert (scores[wanted] >= threshold(scores, wanted, Decide(recall=1))).all()


def test_figures_count_an_unknown_photo_only_as_that():
    decisions = Decisions(
        Classes(["good", "Defect"], False), Decide(positive="defect", costs=COSTS, unknown=0.1)
    )
    truth, decision = np.array([[1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 0, -1, 1, 1, 0, 0]])
    found = decisions.figures(
        scored(truth, {"decision": decision, "logits": np.tile([1.0, 0], (8, 1))})
    )
    wanted = {
        "unknown": 1 / 8,
        "informedness": 2 / 3 - 1 / 2,
        "recall": 2 / 3,
        "precision": 1 / 2,
        "cost": 22 / 7,
        "likeliest_cost": 60 / 7,
    }
    assert {key: found[key] for key in wanted} == pytest.approx(wanted)
    assert all(
        found[f"{key}_interval"][0] < found[key] < found[f"{key}_interval"][1] for key in wanted
    )


def test_with_several_labels_each_class_has_a_threshold_and_a_rare_one_never_fires():
    truth = np.arange(20)[:, None] < [10, 5, 4]
    decisions = Decisions(Classes(["a", "b", "rare"], True), Decide())
    assert decisions.fit(truth, truth * 2.0 + [0, -7, 0]).tolist() == [1, -6, NEVER]
    assert decisions.cautions(truth) == [
        "classes with fewer than 5 val photos are never flagged: rare"
    ]


@pytest.mark.parametrize(
    ("multilabel", "goal", "message"),
    [
        (False, {"recall": 0.9}, "needs `positive`, the class to flag: one of good, defect"),
        (False, {"positive": "defekt"}, "no class 'defekt'.*defect"),
        (False, {"positive": "defect"}, "no val photo is of 'defect'"),
        (True, {"positive": "defect"}, "each class gets a threshold"),
    ],
)
def test_a_goal_that_cannot_be_met_says_why(multilabel, goal, message):
    with pytest.raises(UserError, match=message):
        Decisions(Classes(["good", "defect"], multilabel), Decide(**goal)).cautions(
            np.zeros(9, int)
        )


def test_a_recall_that_val_is_too_small_to_show_gets_a_caution():
    decisions = Decisions(
        Classes(["good", "defect"], False), Decide(positive="defect", recall=0.95)
    )
    assert "18 val photos of 'defect' are too few" in decisions.cautions(np.ones(18, int))[0]
    assert not decisions.cautions(np.ones(19, int))


def test_novelty_is_about_1_for_typical_features_and_ignores_their_length():
    torch.manual_seed(0)
    typical = 3 + torch.randn(600, 5) @ torch.randn(5, 64) + 0.3 * torch.randn(600, 64)
    novelty = Novelty.fitted(typical[:500])
    found = novelty(typical[500:])
    assert 0.8 < found.mean() < 1.3
    assert novelty(typical[500:] + torch.randn(100, 64)).min() > found.max()
    torch.testing.assert_close(novelty(7 * typical[500:]), found, atol=1e-4, rtol=0)
    assert Novelty.fitted(torch.zeros(2, 8))(torch.ones(1, 8)).isfinite()
