"""What DLoc and its students share: how a location map is judged, shown and exported."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainmake.datasets.dloc.settings import DLocMaps
from trainmake.drawing import heatmaps, sheets
from trainmake.export.deployable import Deployable, Quality
from trainmake.recipes.base import Batch, Recipe, SettingsT
from trainmake.tables.rows import Array
from trainmake.train.trainable import PhaseT


def peak_distance(a: Tensor, b: Tensor) -> Array:
    """Pixels between the peaks of each pair of (B,1,H,W) maps."""
    first, second = (
        np.divmod(maps.flatten(1).argmax(1).cpu().numpy(), maps.shape[-1]) for maps in (a, b)
    )
    return np.hypot(first[0] - second[0], first[1] - second[1])


def _quantiles(errors: Array) -> dict[str, float]:
    return {
        "median_error_m": float(np.median(errors)),
        "p90_error_m": float(np.percentile(errors, 90)),
    }


class Locating(Recipe[SettingsT, PhaseT]):
    metric = "median_error_m"
    output = "location"
    input_columns = ("features",)
    eval_batch = 8

    @property
    def maps(self) -> DLocMaps:
        assert isinstance(self.context.dataset, DLocMaps)
        return self.context.dataset

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"features": batch["features"]}

    def errors(self, locate: Callable[[Batch], Tensor]) -> Array:
        return self.maps.metres_per_pixel * np.concatenate(
            [
                peak_distance(locate(batch), batch["location"])
                for batch in self.batches(self.held_out)
            ]
        )

    def validate(self, network: nn.Module, phase: PhaseT | None) -> dict[str, float]:
        return _quantiles(self.errors(lambda batch: self.predict(network, batch)))

    def shown(self, network: nn.Module, batch: Batch) -> list[Tensor]:
        return [
            batch["features"].sum(1, keepdim=True),
            batch["location"],
            self.predict(network, batch),
        ]

    def previews(self, network: nn.Module, phase: PhaseT | None) -> dict[str, Array]:
        rows = [
            heatmaps.colour(maps[:, 0].float().cpu().numpy())
            for maps in self.shown(network, self.sample(self.held_out, 6))
        ]
        return {"heatmaps": sheets.compare(*rows, columns=6)}

    def rivals(self) -> dict[str, Array]:
        """Others' errors on the same samples, the baseline's first."""
        return {
            "the peak of the summed inputs": self.errors(
                lambda batch: batch["features"].sum(1, keepdim=True)
            )
        }

    def report(self, network: nn.Module, folder: Path) -> dict[str, Any]:
        from trainmake.drawing.plots import plot

        own, rivals = self.errors(lambda batch: self.predict(network, batch)), self.rivals()
        sheets.save(folder / "heatmaps.png", self.previews(network, None)["heatmaps"])
        with plot(folder / "error_cdf.png") as axes:
            for name, errors in {"this model": own, **rivals}.items():
                axes.ecdf(errors, label=name)
            axes.set(xlabel="error (m)", ylabel="share of held-out samples")
            axes.legend(frameon=False)
        figures = [
            {"name": name, **{f"val_{k}": v for k, v in _quantiles(errors).items()}}
            for name, errors in {"": own, **rivals}.items()
        ]
        del figures[0]["name"]
        return {
            "metric": f"val_{self.metric}",
            **figures[0],
            "baseline": figures[1],
            "n_held_out": len(own),
            "latency_ms": self.latency_ms(network),
        }

    def quality(self) -> Quality:
        inputs = self.arrays(self.held_out, 400)
        truth = self.sample(self.held_out.only("location"), len(inputs["features"]))["location"]

        def median_error(maps: Array) -> float:
            return self.maps.metres_per_pixel * float(
                np.median(peak_distance(torch.from_numpy(maps), truth))
            )

        return Quality(
            name=self.metric,
            inputs=inputs,
            score=median_error,
            higher_is_better=False,
            max_loss=self.maps.metres_per_pixel,
        )

    def deployable(self, network: nn.Module) -> Deployable:
        model = super().deployable(network)
        frame = self.maps.fingerprinted(["metres_per_pixel", "origin"])
        return dataclasses.replace(model, metadata=model.metadata | frame)
