"""A finished model's scores in words, each beside its baseline, with the reasons to doubt them."""

import itertools
from collections.abc import Iterator

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.tables.index import AGREEMENT
from trainmake.tasks.registry import THRESHOLD, higher_is_better

_FEW_SCENES = 10


def on_test(summary: Summary) -> str:
    """Return the key of the main score on the test split. A true score comes before an agreement."""
    like_val = summary["metric"].replace("val_", "test_", 1)
    true = like_val.replace(AGREEMENT, "", 1)
    return true if true in summary else like_val


def leading_scores(summary: Summary) -> list[str]:
    """Return the keys of the scores, with the test split's first because it chose nothing."""
    both = on_test(summary), summary["metric"]
    return [metric for metric in dict.fromkeys(both) if metric in summary]


def ranked_metric(summary: Summary) -> str | None:
    """Return the key of the val score, or that of the test score where val lacks what the score needs."""
    return next(reversed(leading_scores(summary)), None) if "metric" in summary else None


def scores(summary: Summary) -> str:
    def beside_baselines(metric: str) -> str:
        others = (summary.get("baseline", {}), *summary.get("rivals", ()))
        listed = "; ".join(
            f"{each['name']}: {each[metric]:.4g}" for each in others if metric in each
        )
        return f"{console.figure_name(metric)} {summary[metric]:.4g}" + f" ({listed})" * bool(
            listed
        )

    demo = ", on demo data" * bool(summary.get("demo"))
    twins = " and ".join(
        f"{summary[key]} in {split}"
        for split in ("test", "val")
        if (key := f"n_{split}_twins") in summary
    )
    without = f", without the near copies of training photos ({twins})" * bool(twins)
    return ", ".join(map(beside_baselines, leading_scores(summary))) + without + demo


def distances(summary: Summary) -> Iterator[str]:
    """Yield a line on how far a generator's pictures are from the held-out photos, if that was measured."""
    found = summary.get("kernel_distance")
    if found:
        listed = ", ".join(f"{kind} {found[kind]:.3g}" for kind in found if kind != "photos")
        yield f"distance from the held-out photos: {listed} (real photos: {found['photos']:.3g})"


def decisions(summary: Summary) -> Iterator[str]:
    """Yield a line for each held-out split on how a model's decisions do there, if it makes any."""
    if THRESHOLD in summary:
        rule = f"rejecting from a score of {summary[THRESHOLD]:.3g}"
        by_group = {
            "group_caught": "defective groups caught",
            "group_false_alarms": "good groups rejected",
        }
        names = {"caught": "defects caught", "false_alarms": "good photos rejected"}
        yield from _lines(summary, rule, names | by_group | {"cost": "cost a photo"})
    elif summary.get("decision"):
        names = {"recall": "recall", "precision": "precision", "false_alarms": "false alarms"}
        costs = {"cost": "cost a photo", "likeliest_cost": "cost of the likeliest class"}
        yield from _lines(
            summary, _rule(summary["decision"]), names | costs | {"unknown": "share unknown"}
        )


def _rule(rule: Summary) -> str:
    if "positive" not in rule:
        return "deciding"
    if rule["thresholds"][0] is None:
        return f"never flagging {rule['positive']}"
    return f"flagging {rule['positive']} from a chance of {rule['thresholds'][0]:.3g}"


def _lines(summary: Summary, rule: str, names: dict[str, str]) -> Iterator[str]:
    for split, kind in itertools.product(("test", "val"), ("", AGREEMENT)):
        figures = [
            "{} {:.3g} ({:.3g} to {:.3g})".format(name, summary[key], *summary[f"{key}_interval"])
            for figure, name in names.items()
            if (key := f"{split}_{kind}{figure}") in summary
        ]
        if figures:
            basis = ", in agreement with the teacher" * bool(kind)
            yield f"{rule}, on {split}{basis}: {', '.join(figures)}"


def cautions(summary: Summary) -> Iterator[str]:
    """Yield what a person must know before trusting the scores."""
    if "metric" not in summary:
        return
    baseline = summary.get("baseline", {})
    sign = 1 if higher_is_better(summary) else -1
    compared = (metric for metric in leading_scores(summary) if metric in baseline)
    lost = [m.partition("_")[0] for m in compared if sign * summary[m] <= sign * baseline[m]]
    if lost:
        yield f"it does not beat its baseline, {baseline['name']}, on {' or '.join(lost)}"
    yield from _few_scenes(summary)
    yield from summary.get("score_cautions", ())


def _few_scenes(summary: Summary) -> Iterator[str]:
    split, photos = ("test", "n_test") if summary.get("n_test") else ("val", "n_held_out")
    scenes = summary.get(f"n_{split}_scenes")
    if scenes and scenes < _FEW_SCENES and 2 * scenes <= summary[photos]:
        yield (
            f"its {summary[photos]} {split} items show only {scenes} scene{'s' * (scenes > 1)}, "
            "so other scenes may score well outside the interval"
        )
