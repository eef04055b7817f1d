"""The base of DLoc and its students. Location maps are large, so they are scored a batch at a time."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from trainmake.artifact.meta import Summary
from trainmake.drawing import heatmaps, sheets
from trainmake.export.deployable import Deployable
from trainmake.export.judging import Quality
from trainmake.recipes.base import Batch, Context
from trainmake.recipes.base.recipe import Recipe, SettingsT
from trainmake.tables.rows import Array
from trainmake.tasks.localisation.task import Localisation
from trainmake.train.trainable import PhaseT


class MapRecipe(Recipe[SettingsT, PhaseT]):
    metric, output = Localisation.metric, Localisation.outputs
    input_columns = ("features",)
    shares_validation = True
    eval_batch = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert context.dataset is not None
        self.task = Localisation(context.dataset.only("metres_per_pixel", "origin"))

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"features": batch["features"]}

    def errors(self, locate: Callable[[Batch], Tensor]) -> Array:
        """Return each held-out sample's error in metres. `locate` gives a batch's location maps."""

        def errors(batch: Batch) -> Array:
            return self.task.errors(locate(batch).cpu().numpy(), batch["location"].cpu().numpy())

        return np.concatenate(list(self.over_batches(self.held_out, errors)))

    def validate(self, network: nn.Module, phase: PhaseT | None) -> dict[str, float]:
        return self.task.figures(self.errors(lambda batch: self.predict(network, batch)))

    def shown(self, network: nn.Module, batch: Batch) -> list[Tensor]:
        return [_summed(batch), batch["location"], self.predict(network, batch)]

    def previews(self, network: nn.Module, phase: PhaseT | None) -> dict[str, Array]:
        rows = self.shown(network, self.sample(self.held_out, 6))
        coloured = (heatmaps.colour(maps[:, 0].float().cpu().numpy()) for maps in rows)
        return {"heatmaps": sheets.compare(*coloured, columns=6)}

    def rivals(self) -> dict[str, Array]:
        """Return other methods' errors on the held-out samples by name, starting with the baseline."""
        return {"the peak of the summed inputs": self.errors(_summed)}

    def report(self, network: nn.Module, folder: Path) -> Summary:
        errors = self.errors(lambda batch: self.predict(network, batch))
        sheets.save(folder / "heatmaps.png", self.previews(network, None)["heatmaps"])
        return {
            "metric": f"val_{self.metric}",
            **{f"val_{name}": value for name, value in self.task.figures(errors).items()},
            **self.task.review(errors, self.rivals(), folder),
            "n_held_out": len(errors),
            "latency_ms": self.latency_ms(network),
        }

    def quality(self) -> Quality:
        inputs = self.arrays(self.held_out, 400)
        truth = self.sample(self.held_out.only("location"), len(inputs["features"]))["location"]
        return self.task.quality(truth.numpy(), inputs)

    def deployable(self, network: nn.Module) -> Deployable:
        model = super().deployable(network)
        return dataclasses.replace(model, metadata={**model.metadata, **self.task.about})


def _summed(batch: Batch) -> Tensor:
    return batch["features"].sum(1, keepdim=True)
