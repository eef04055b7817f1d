from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.answers import Measured
from trainmake.artifact.meta import Summary
from trainmake.datasets.names import folded
from trainmake.decoders.photos import Photos
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item, Layout
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.targets.values import ValueTarget
from trainmake.tasks import bootstrap
from trainmake.tasks.base import Labelled, PhotoTask, Scored, on_rows
from trainmake.tasks.regression import review
from trainmake.tasks.regression.scores import mean_errors

_NEAR = 0.25
"""Two answers agree if they differ by less than this share of the value's spread."""


def _median_and_spread(truth: Array) -> tuple[Array, Array]:
    # The few rows that `trainmake check` tries may lack a value, or have only one.
    median = np.ma.median(np.ma.masked_invalid(truth), 0).filled(0)
    spread = mean_errors(truth, median)
    return median, np.where(spread > 0, spread, 1)


class Regression(PhotoTask):
    """Predicting T numbers for each photo. `truth` is (N,T), with NaN where a value is missing.

    `about` has the names under `values`, and each value's `median`, `spread`, `least` and `most` on the training rows.
    The spread is the mean absolute distance from the median.
    """

    noun = "regressor"
    target = ValueTarget
    has_page = True
    metric = "mae"
    outputs = ("values",)
    int8_max_loss = 0.02
    purpose = "Measures a photo"
    agreeing = f"values within {_NEAR:.0%} of their spread"
    captions = {
        "mistakes": "The largest errors on the val split",
        "scatter": "The model's values against the true ones, on the val split",
    }
    tables = {"per_value": "Each value on the val split"}

    def __init__(self, about: Mapping[str, Any]) -> None:
        super().__init__(about)
        self.names: list[str] = about["values"]
        self.median, self.spread = np.array(about["median"]), np.array(about["spread"])

    @property
    def labels(self) -> list[str]:
        return self.names

    @classmethod
    def why_unusable(cls, contents: Contents) -> str | None:
        names = ValueTarget(contents.layout).names
        if not names:
            return "a regressor needs a number for each photo. Name a `manifest` and its column of numbers, as in `columns: {value: 2}`."
        items = list(filter(ValueTarget.has, contents.items))
        for place, name in enumerate(names):
            given = [
                (i["split"], i["values"][place]) for i in items if i["values"][place] is not None
            ]
            if len({value for split, value in given if split == "train"}) < 2:
                return f"the training photos have fewer than two different values of {name}, so there is nothing to learn."
            if not any(split == "val" for split, _ in given):
                return f"no photo with a value of {name} is held out, so a regressor cannot be judged. Add photos or groups, or raise `val_fraction`."
        return None

    @classmethod
    def metadata(cls, layout: Layout, train: Callable[[], Table]) -> dict[str, Any]:
        truth = train().column("values").astype(np.float64)
        median, spread = _median_and_spread(truth)
        filled = np.where(np.isnan(truth), median, truth)
        figures = {
            "median": median,
            "spread": spread,
            "least": filled.min(0),
            "most": filled.max(0),
        }
        return {"values": layout["values"]} | {key: each.tolist() for key, each in figures.items()}

    def score(self, truth: Array, outputs: NamedArrays) -> float:
        return float(np.nanmean(mean_errors(truth, outputs["values"])))

    def scaled_score(self, truth: Array, outputs: NamedArrays) -> float:
        """Return the mean absolute error with each value divided by its spread, so units do not matter."""
        return float(np.nanmean(mean_errors(truth, outputs["values"]) / self.spread))

    def baseline(self, truth: Array) -> tuple[str, float]:
        return "the median", self.score(truth, {"values": self.median})

    def figures(self, scored: Scored) -> dict[str, Any]:
        name, score = self.gate_score()
        scaled = bootstrap.figure(
            name, scored.clusters, on_rows(score, scored.truth, scored.outputs)
        )
        return super().figures(scored) | scaled

    def gate_score(self) -> tuple[str, Callable[[Array, NamedArrays], float]]:
        return "scaled_mae", self.scaled_score

    def agree(self, wanted: NamedArrays, found: NamedArrays) -> Array:
        return np.asarray((np.abs(found["values"] - wanted["values"]) < _NEAR * self.spread).all(1))

    def words(self, outputs: NamedArrays) -> list[str]:
        return list(map(review.format_value, self.names, outputs["values"], self.spread))

    def answer(self, outputs: NamedArrays) -> Measured:
        values = dict(zip(self.names, outputs["values"].tolist(), strict=True))
        return Measured(outputs=outputs, values=values)

    def cells(self, outputs: NamedArrays) -> dict[str, object]:
        pairs = zip(self.names, outputs["values"], strict=True)
        return {f"predicted {name}": value for name, value in pairs}

    def by_class(self, truth: Array, outputs: NamedArrays) -> dict[str, float]:
        pairs = zip(self.names, mean_errors(truth, outputs["values"]), strict=True)
        return {name: float(error) for name, error in pairs if not np.isnan(error)}

    def photo_errors(self, truth: Array, outputs: NamedArrays) -> Array:
        """Return each photo's largest error, in units of what two answers that agree may differ by."""
        errors = np.abs(outputs["values"] - truth) / (_NEAR * _median_and_spread(truth)[1])
        return np.asarray(np.nan_to_num(errors).max(1))

    def review(self, held_out: Mapping[str, Scored], photos: Photos, folder: Path) -> Summary:
        review.write_predictions(self.names, held_out, folder)
        review.draw(self.names, self.spread, held_out["val"], photos, folder)
        rows = review.each_value(self.names, self.median, held_out["val"])
        return {"values": self.names, "per_value": rows}

    def _places(self, layout: Layout) -> list[int] | None:
        """Return the dataset's column for each of the model's values. A lone value matches any name."""
        theirs = list(map(folded, ValueTarget(layout).names))
        if len(theirs) == len(self.names) == 1:
            return [0]
        places = [theirs.index(name) for name in map(folded, self.names) if name in theirs]
        return places if len(places) == len(self.names) else None

    def known(self, items: Sequence[Item], layout: Layout) -> list[bool]:
        places = self._places(layout) or []
        return [
            ValueTarget.has(i) and any(i["values"][n] is not None for n in places) for i in items
        ]

    def matched(self, data: Labelled, file: Path) -> tuple[list[Item], Array]:
        _, items, layout = data
        places = self._places(layout)
        if places is None:
            raise UserError(
                f"{file} gives {examples(self.names)}, and the data has {examples(layout['values'])}."
            )
        kept = [item for item, known in zip(items, self.known(items, layout), strict=True) if known]
        return kept, np.array([[item["values"][n] for n in places] for item in kept], np.float32)
