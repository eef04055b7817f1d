"""Whether one model is better than another, from their results on the same held-out items."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from trainmake.errors import UserError
from trainmake.tasks import bootstrap
from trainmake.tasks.base import PhotoTask, Scored

Verdict = Literal["better", "worse", "no measurable change"]


@dataclass(frozen=True, kw_only=True)
class Change:
    metric: str
    higher_is_better: bool
    old: float
    new: float
    interval: tuple[float, float]
    """The 95% interval of `new` minus `old`."""
    classes: list[dict[str, Any]] = field(default_factory=list)
    """Each class or value that both have, with its old and new score, the most harmed first."""
    worsened: list[object] = field(default_factory=list)
    improved: list[object] = field(default_factory=list)
    """The ids of the photos that flipped, the largest change first."""

    def __post_init__(self) -> None:
        if np.isnan(self.interval).any():
            raise UserError(f"on some of the items, one side's {self.metric} is not a number.")

    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        if low <= 0 <= high:
            return "no measurable change"
        return "better" if (low > 0) == self.higher_is_better else "worse"


def overall(changes: Sequence[Change]) -> Verdict:
    """Return the verdict on a model from those on its files. One worse file makes it worse."""
    verdicts = {change.verdict for change in changes}
    return (
        "worse"
        if "worse" in verdicts
        else "better"
        if "better" in verdicts
        else "no measurable change"
    )


def of_photos(old: tuple[PhotoTask, Scored], new: tuple[PhotoTask, Scored]) -> Change:
    """Compare by a paired bootstrap. Each side has the same photos, with targets in its own encoding."""
    task, records, sign = new[0], new[1].records, 1 if new[0].higher_is_better else -1
    sides = [(each, scored.truth, scored.outputs) for each, scored in (old, new)]
    before, after = (each.score(truth, outputs) for each, truth, outputs in sides)
    was, now = (each.on_rows(truth, outputs) for each, truth, outputs in sides)
    clusters = new[1].clusters
    gains = bootstrap.resampled(clusters, lambda rows: now(rows) - was(rows))
    spread = bootstrap.margin(gains, clusters)
    earlier, later = (each.by_class(truth, outputs) for each, truth, outputs in sides)
    classes: list[dict[str, Any]] = [
        {"class": name, "old": earlier[name], "new": score, "change": score - earlier[name]}
        for name, score in later.items()
        if name in earlier
    ]
    growth = -np.subtract(*(each.photo_errors(truth, outputs) for each, truth, outputs in sides))
    order = np.argsort(-np.abs(growth), kind="stable")
    return Change(
        metric=task.metric,
        higher_is_better=task.higher_is_better,
        old=before,
        new=after,
        interval=(after - before - spread, after - before + spread),
        classes=sorted(classes, key=lambda each: sign * each["change"]),
        worsened=[records[row]["id"] for row in order if growth[row] >= 1],
        improved=[records[row]["id"] for row in order if growth[row] <= -1],
    )


class Grouped(NamedTuple):
    """A model's score on all the items, and on each group of them."""

    whole: float
    groups: Sequence[float]


def of_groups(metric: str, old: Grouped, new: Grouped, *, higher_is_better: bool) -> Change:
    """Compare by a paired t-test over the groups."""
    gains, spread = np.subtract(new.groups, old.groups), np.inf
    if len(gains) > 1:
        spread = float(scipy.stats.t.ppf(0.975, len(gains) - 1) * scipy.stats.sem(gains))
    change = new.whole - old.whole
    return Change(
        metric=metric,
        higher_is_better=higher_is_better,
        old=old.whole,
        new=new.whole,
        interval=(change - spread, change + spread),
    )
