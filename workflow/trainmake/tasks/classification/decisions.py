"""A classifier's decisions: fitting their thresholds, and scoring them.

A decision is a class's number, or (classes,) zeros and ones where a photo can have several labels.
The *flagged* classes are those with a threshold: `positive`, or all of them where there are several labels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from trainmake.config.decide import Decide
from trainmake.datasets.names import places_among
from trainmake.errors import UserError, examples, nearest
from trainmake.tables.rows import Array
from trainmake.tasks import bootstrap, thresholds
from trainmake.tasks.base import Scored
from trainmake.tasks.classification.scores import Classes

UNKNOWN = -1
NEVER = 1e30
"""The threshold of a class that is never flagged."""
_LEAST_PHOTOS = 5
"""Where photos have several labels, a class with fewer val photos is never flagged."""


def is_known(decision: Array) -> Array:
    """Return (N,) booleans: false for a photo that is too unlike the training photos to decide on."""
    return np.asarray(decision.reshape(len(decision), -1)[:, 0] != UNKNOWN)


@dataclass(frozen=True)
class Decisions:
    classes: Classes
    goal: Decide

    @cached_property
    def flagged(self) -> list[int]:
        goal, names = self.goal, self.classes.names
        if self.classes.multilabel:
            if goal.positive:
                raise UserError(
                    "decide.positive: a photo here can have several labels, so each class gets a threshold. Leave it out."
                )
            return list(range(len(names)))
        if goal.positive is None:
            if goal.has_goal:
                raise UserError(
                    f"decide needs `positive`, the class to flag: one of {examples(names)}."
                )
            return []
        place = places_among(names, [goal.positive], -1)[0]
        if place < 0:
            raise UserError(
                f"decide.positive: there is no class '{goal.positive}'. {nearest(goal.positive, names)}"
            )
        return [place]

    @property
    def positive(self) -> int | None:
        return self.flagged[0] if self.flagged and not self.classes.multilabel else None

    def _odds(self, logits: Array) -> Array:
        """Return (N,flagged): the log-odds that each photo has each flagged class."""
        if self.classes.multilabel:
            return logits
        others = scipy.special.logsumexp(np.delete(logits, self.flagged, 1), 1, keepdims=True)
        return np.asarray(logits[:, self.flagged] - others)

    def _marks(self, labels: Array) -> Array:
        """Return (N,flagged) booleans, from true labels or from decisions."""
        return np.asarray(
            labels > 0 if self.classes.multilabel else labels[:, None] == self.flagged
        )

    def cautions(self, truth: Array) -> list[str]:
        """Return what the val labels are too few for. Raise if no threshold can be chosen at all."""
        if not self.flagged:
            return []
        counts, names = self._marks(truth).sum(0), self.classes.names
        if self.classes.multilabel:
            few = [name for name, count in zip(names, counts, strict=True) if count < _LEAST_PHOTOS]
            return [
                f"classes with fewer than {_LEAST_PHOTOS} val photos are never flagged: {examples(few)}"
            ] * bool(few)
        count, name, recall = int(counts[0]), names[self.flagged[0]], self.goal.recall
        if not count:
            raise UserError(
                f"decide.positive: no val photo is of '{name}', so no threshold can be chosen. Add photos, or raise `val_fraction`."
            )
        if self.goal.false_alarms:
            if count == len(truth):
                raise UserError(
                    f"decide.false_alarms: every val photo is of '{name}', so no threshold can be chosen."
                )
            short = thresholds.shortfall(
                self._marks(truth)[:, 0], self.goal, ("val photos of other classes", name)
            )
            return [short] if short else []
        is_short = count < _LEAST_PHOTOS or (
            recall and thresholds.needed_hits(count, recall) > count
        )
        return [f"{count} val photos of '{name}' are too few to trust its threshold"] * bool(
            is_short
        )

    def fit(self, truth: Array, logits: Array) -> Array:
        """Return each flagged class's threshold on its log-odds."""
        least = _LEAST_PHOTOS if self.classes.multilabel else 1
        columns = zip(self._odds(logits).T, self._marks(truth).T, strict=True)
        return np.array(
            [
                thresholds.threshold(odds, wanted, self.goal)
                if wanted.sum() >= least and not (self.goal.false_alarms and wanted.all())
                else NEVER
                for odds, wanted in columns
            ]
        )

    def figures(self, scored: Scored) -> dict[str, Any]:
        """Return the decisions' scores with their intervals. An unknown photo counts only as that."""
        _, truth, outputs = scored
        known = is_known(outputs["decision"])
        clusters = scored.clusters[known]
        found = bootstrap.share("unknown", ~known, scored.clusters) if self.goal.unknown else {}
        if not (self.flagged and known.any()):
            return found
        wanted, said = self._marks(truth[known]), self._marks(outputs["decision"][known])
        found |= _among("recall", said, wanted, clusters) | _among(
            "precision", wanted, said, clusters
        )
        found |= _informedness(wanted, said, clusters)
        found |= _among("false_alarms", said, ~wanted, clusters) if self.goal.false_alarms else {}
        costs = self.goal.costs
        if costs:
            likeliest = self._marks(self.classes.likeliest(outputs["logits"][known]))
            for name, marks in (("cost", said), ("likeliest_cost", likeliest)):
                each = thresholds.cost(wanted & ~marks, marks & ~wanted, costs).sum(1)
                found |= bootstrap.mean(name, each, clusters)
        return found

    def plot(self, held_out: Mapping[str, Scored], path: Path) -> None:
        """Draw each split's precision against its recall at every threshold, and mark the chosen one."""
        from sklearn.metrics import precision_recall_curve  # slow to import

        from trainmake.drawing.plots import plot

        with plot(path) as axes:
            for split, scored in held_out.items():
                _, truth, outputs = scored
                known, figures = is_known(outputs["decision"]), self.figures(scored)
                if "recall" not in figures:
                    continue
                odds = self._odds(outputs["logits"][known]).ravel()
                precision, recall, _ = precision_recall_curve(
                    self._marks(truth[known]).ravel(), odds
                )
                (line,) = axes.plot(recall, precision, label=split)
                axes.plot(
                    figures["recall"], figures.get("precision", 1), "o", color=line.get_color()
                )
                axes.legend(loc="lower left", frameon=False)
            axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))


def _informedness(wanted: Array, said: Array, clusters: Array) -> dict[str, Any]:
    """Return Youden's J: the recall less the share of false alarms. Flagging all or nothing gives 0."""

    def informedness(rows: Array) -> float:
        truth, flags = wanted[rows], said[rows]
        return float(flags[truth].mean() - flags[~truth].mean()) if 0 < truth.mean() < 1 else 0.0

    return bootstrap.figure("informedness", clusters, informedness, most=1)


def _among(name: str, marks: Array, chosen: Array, clusters: Array) -> dict[str, Any]:
    """Return the share of the `chosen` (N,flagged) places that `marks` has too, if any are chosen."""
    if not chosen.any():
        return {}
    if chosen.shape[1] == 1:
        return bootstrap.share(name, marks[chosen], clusters[chosen[:, 0]])
    both, total = (marks & chosen).sum(1), chosen.sum(1)
    return bootstrap.figure(
        name, clusters, lambda rows: float(both[rows].sum() / max(total[rows].sum(), 1)), most=1
    )
