from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from trainmake.answers import Located
from trainmake.artifact.meta import Summary
from trainmake.export.judging import Quality
from trainmake.export.loading import Exported
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.base import Task
from trainmake.tasks.localisation.predictor import MapPredictor
from trainmake.tasks.localisation.writer import PlaceWriter
from trainmake.tasks.predictor import PredictOptions, Predictor
from trainmake.tasks.writer import PredictRequest, Writer


class Localisation(Task):
    """Locating a device from a map's peak. `about` has `metres_per_pixel`, and perhaps `origin`."""

    metric = "median_error_m"
    outputs = ("location",)
    captions = {
        "heatmaps": "From the top: summed inputs, truth, this model, and any teacher",
        "error_cdf": "Held-out error",
    }

    def errors(self, found: Array, truth: Array) -> Array:
        """Return the distance in metres between the peaks of each pair of (B,1,H,W) maps."""
        (y, x), (true_y, true_x) = (
            np.divmod(maps.reshape(len(maps), -1).argmax(1), maps.shape[-1])
            for maps in (found, truth)
        )
        return self.about["metres_per_pixel"] * np.hypot(y - true_y, x - true_x)

    def figures(self, errors: Array) -> dict[str, float]:
        median, high = np.median(errors), np.percentile(errors, 90)
        return {self.metric: float(median), "p90_error_m": float(high)}

    def review(self, errors: Array, rivals: Mapping[str, Array], folder: Path) -> Summary:
        """Plot the errors of a model and its rivals. Return the summary of the first rival, the baseline."""
        from trainmake.drawing.plots import plot

        with plot(folder / "error_cdf.png") as axes:
            for name, each in {"this model": errors, **rivals}.items():
                axes.ecdf(each, label=name)
            axes.set(xlabel="error (m)", ylabel="share of held-out samples")
            axes.legend(frameon=False)
        name, theirs = next(iter(rivals.items()))
        figures = {f"val_{key}": value for key, value in self.figures(theirs).items()}
        return {"baseline": {"name": name, **figures}}

    def quality(self, truth: Array, inputs: NamedArrays) -> Quality:
        def score(name: str, outputs: NamedArrays) -> float:
            return self.figures(self.errors(outputs["location"], truth))[name]

        return Quality(
            name=self.metric,
            inputs=inputs,
            score=partial(score, self.metric),
            other_scores={"p90_error_m": partial(score, "p90_error_m")},
            higher_is_better=False,
            max_loss=self.about["metres_per_pixel"],
        )

    def answer(self, outputs: NamedArrays) -> Located:
        location, (left, top) = outputs["location"], self.about.get("origin") or (0, 0)
        peak = np.unravel_index(location.argmax(), location.shape)[1:]
        y, x = np.array(peak) * self.about["metres_per_pixel"]
        return Located(outputs=outputs, x=float(left + x), y=float(top + y))

    def predictor(self, exported: Exported, options: PredictOptions) -> Predictor:
        return MapPredictor(exported, self.answer)

    def writer(self, exported: Exported, request: PredictRequest) -> Writer:
        return PlaceWriter(self.predictor(exported, request), request)
