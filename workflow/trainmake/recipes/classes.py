"""Labels and scores of classifiers: one class a photo, or for COCO any number."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.errors import examples
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array

_PLOTTED = 30


@dataclass(frozen=True)
class Classes:
    names: list[str]
    multilabel: bool

    @classmethod
    def of(cls, layout: Mapping[str, Any]) -> "Classes":
        return cls([each["name"] for each in layout["classes"]], layout["multilabel"])

    @property
    def metric(self) -> str:
        return "map" if self.multilabel else "accuracy"

    def metadata(self) -> dict[str, Any]:
        return {"classes": self.names, "activation": "sigmoid" if self.multilabel else "softmax"}

    def counts(self, label: Array) -> Array:
        """How many rows have each class. Here and below, `label` is a table's column of that name."""
        return label.sum(0) if self.multilabel else np.bincount(label, minlength=len(self.names))

    def each(self, label: Array, logits: Array) -> Array:
        """Each class's average precision or recall. NaN for one with no positive."""
        from sklearn.metrics import average_precision_score

        scores = np.full(len(self.names), np.nan)
        for place in np.flatnonzero(self.counts(label)):
            scores[place] = (
                average_precision_score(label[:, place] > 0, logits[:, place])
                if self.multilabel
                else np.mean(logits[label == place].argmax(1) == place)
            )
        return scores

    def score(self, label: Array, logits: Array) -> float:
        if self.multilabel:
            return float(np.nanmean(self.each(label, logits))) if label.any() else 0.0
        return float(np.mean(logits.argmax(1) == label))

    def report(self, label: Array, logits: Array, folder: Path) -> dict[str, Any]:
        """The summary beside chance, with each class's result in classes.csv and classes.png."""
        scores, shares, key = (
            self.each(label, logits),
            self.counts(label) / len(label),
            f"val_{self.metric}",
        )
        measure = "average_precision" if self.multilabel else "recall"
        rows = [
            {
                "class": name,
                "n_val": int(count),
                measure: None if math.isnan(score) else round(float(score), 4),
                "chance": round(float(share), 4),
            }
            for name, count, score, share in zip(
                self.names, self.counts(label), scores, shares, strict=True
            )
        ]
        spreadsheet.write(folder / "classes.csv", list(rows[0]), (row.values() for row in rows))
        self._plot(scores, shares, measure.replace("_", " "), folder / "classes.png")
        if absent := [row["class"] for row in rows if not row["n_val"]]:
            console.warn(
                f"{len(absent)} classes have no held-out example and are left out of the score: {examples(absent)}"
            )
        chance = float(
            shares.sum() / max(np.count_nonzero(shares), 1) if self.multilabel else shares.max()
        )
        baseline = {"name": "chance" if self.multilabel else "the commonest class", key: chance}
        return {
            "metric": key,
            key: self.score(label, logits),
            "baseline": baseline,
            "n_held_out": len(label),
            "classes": self.names,
            "per_class": rows,
            "classes_left_out": absent,
        }

    def _plot(self, scores: Array, shares: Array, measure: str, path: Path) -> None:
        from trainmake.drawing.plots import plot

        scored = [place for place in np.argsort(scores) if not np.isnan(scores[place])]
        order = sorted(scored[:_PLOTTED], reverse=True)  # from the top, as in every list of classes
        with plot(path, height=1.1 + 0.15 * len(order)) as axes:
            axes.barh(range(len(order)), scores[order], label=measure)
            axes.plot(shares[order], range(len(order)), "k|", label="chance")
            axes.set_yticks(
                range(len(order)),
                [_shortened(console.printable(self.names[place])) for place in order],
                fontsize=7,
            )
            axes.set(xlim=(0, 1), ylim=(-0.6, len(order) - 0.4))
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def _shortened(name: str) -> str:
    """Long names often differ only at their ends."""
    return name if len(name) <= 36 else f"{name[:17]}…{name[-18:]}"
