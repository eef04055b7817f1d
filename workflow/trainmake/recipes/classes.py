"""Labels and scores of classifiers: one class a photo, or for COCO any number."""

import csv
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.artifact import files
from trainmake.data.rows import Array, Table
from trainmake.errors import UserError, examples


@dataclass(frozen=True)
class Classes:
    ids: list[Any]
    names: list[str]
    multilabel: bool

    @classmethod
    def of(cls, layout: Mapping[str, Any], model: str) -> "Classes":
        classes = cls(
            [c["id"] for c in layout["classes"]],
            [c["name"] for c in layout["classes"]],
            layout["multilabel"],
        )
        if len(classes.ids) < (1 if classes.multilabel else 2):
            raise UserError(
                f"models.{model}: a classifier needs photos in at least two class folders, and the data has {len(classes.ids)}."
            )
        return classes

    @property
    def metric(self) -> str:
        return "map" if self.multilabel else "accuracy"

    def metadata(self) -> dict[str, Any]:
        return {"classes": self.names, "activation": "sigmoid" if self.multilabel else "softmax"}

    def label(self, table: Table) -> Table:
        """Add `target` (N,classes) of zeros and ones, and `labelled` (N,)."""
        places, target = (
            {id_: place for place, id_ in enumerate(self.ids)},
            np.zeros((len(table), len(self.ids)), np.float32),
        )
        for row, record in zip(target, table.records, strict=True):
            label = record.get("label", [])
            row[[places[id_] for id_ in (label if isinstance(label, list) else [label])]] = 1
        return table.add(
            target=target,
            labelled=np.array(["label" in record for record in table.records], np.float32),
        )

    def each(self, target: Array, logits: Array) -> Array:
        """Each class's average precision or recall. NaN for one with no positive."""
        from sklearn.metrics import average_precision_score

        scores = np.full(len(self.ids), np.nan)
        for place in np.flatnonzero(target.any(0)):
            positive = target[:, place] > 0
            scores[place] = (
                average_precision_score(positive, logits[:, place])
                if self.multilabel
                else np.mean(logits[positive].argmax(1) == place)
            )
        return scores

    def score(self, target: Array, logits: Array) -> float:
        if self.multilabel:
            return float(np.nanmean(self.each(target, logits))) if target.any() else 0.0
        return float(np.mean(logits.argmax(1) == target.argmax(1)))

    def report(self, target: Array, logits: Array, folder: Path) -> dict[str, Any]:
        """The summary beside chance, with each class's result in classes.csv and classes.png."""
        scores, shares, key = self.each(target, logits), target.mean(0), f"val_{self.metric}"
        measure = "average_precision" if self.multilabel else "recall"
        rows = [
            {
                "class": name,
                "n_val": int(count),
                measure: None if math.isnan(score) else round(float(score), 4),
                "chance": round(float(share), 4),
            }
            for name, count, score, share in zip(
                self.names, target.sum(0), scores, shares, strict=True
            )
        ]
        writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        files.write(folder / "classes.csv", text.getvalue().encode(errors="backslashreplace"))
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
            key: self.score(target, logits),
            "baseline": baseline,
            "n_held_out": len(target),
            "classes": self.names,
            "per_class": rows,
            "classes_left_out": absent,
        }

    def _plot(self, scores: Array, shares: Array, measure: str, path: Path) -> None:
        from trainmake.recipes.plots import plot

        order = [place for place in np.argsort(scores) if not np.isnan(scores[place])][
            :120
        ]  # the worst, of very many
        with plot(path, height=1.1 + 0.15 * len(order)) as axes:
            axes.barh(range(len(order)), scores[order], label=measure)
            axes.plot(shares[order], range(len(order)), "k|", label="chance")
            axes.set_yticks(
                range(len(order)),
                [console.printable(self.names[place])[:30] for place in order],
                fontsize=7,
            )
            axes.set(xlim=(0, 1), ylim=(-0.6, len(order) - 0.4))
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def labelled(table: Table) -> Table:
    return table.subset([place for place, record in enumerate(table.records) if "label" in record])
