"""The export job: a finished model through the gate."""

from typing import Any

import torch
from torch import nn

from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.compute.hardware import CPU
from trainmake.export.formats.registry import FORMATS
from trainmake.export.gate import Gate
from trainmake.pipeline.jobs.recipe import finished_network, open_recipe
from trainmake.pipeline.jobs.worker import Worker
from trainmake.recipes.base import Recipe


def build(worker: Worker, stage: Stage, entry: Entry) -> dict[str, Any]:
    recipe = open_recipe(worker, stage, CPU)
    return through_gate(worker, stage, entry, recipe, finished_network(recipe))


def through_gate(
    worker: Worker, stage: Stage, entry: Entry, recipe: Recipe, network: nn.Module
) -> dict[str, Any]:
    kind = stage.settings["format"]
    with torch.no_grad():
        gate = Gate(
            name=str(stage.path),
            model=recipe.deployable(network),
            format=FORMATS[kind],
            settings=recipe.settings.export,
            work=entry.work,
            threads=worker.threads,
        )
        metadata = {"fingerprint": entry.fingerprint, "recipe": stage.settings["model"]["recipe"]}
        return gate.export(entry.folder / f"model.{kind}", metadata)
