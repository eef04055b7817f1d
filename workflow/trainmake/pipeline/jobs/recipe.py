"""A model's recipe, given the inputs of the stage that needs it."""

import importlib

import safetensors.torch
from torch import nn

from trainmake.artifact.stage import Stage
from trainmake.compute.hardware import Hardware
from trainmake.errors import UserError
from trainmake.pipeline.jobs.source import locate
from trainmake.pipeline.jobs.worker import Worker
from trainmake.recipes import usercode
from trainmake.recipes.base import Context, Recipe
from trainmake.settings import is_code


def open_recipe(worker: Worker, stage: Stage, hardware: Hardware) -> Recipe:
    config, name, inputs = worker.graph.config, stage.args["model"], worker.inputs(stage)
    settings = config.models[name]
    dataset = settings.dataset(config)
    context = Context(
        name=name,
        settings=settings,
        seed=config.seed,
        dataset=config.datasets[dataset] if dataset else None,
        inputs=inputs,
        locate=lambda key: locate(inputs[key], worker.threads),
        hardware=hardware,
    )
    reference = settings.implementation(config)
    module, _, attribute = reference.rpartition(":")
    kind = (
        usercode.load(context.locate("recipe"), attribute)
        if is_code(reference)
        else getattr(importlib.import_module(module), attribute)
    )
    if not (isinstance(kind, type) and issubclass(kind, Recipe)):
        raise UserError(f"{reference} must be a subclass of trainmake.recipes.base.Recipe.")
    return kind(context)


def finished_network(recipe: Recipe) -> nn.Module:
    path = recipe.context.inputs["model"].file("model.safetensors")
    return recipe.network(safetensors.torch.load_file(path), path)
