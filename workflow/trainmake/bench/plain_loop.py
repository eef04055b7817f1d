"""An example beside a plain loop that trains one of torchvision's heads for as long, on the same backbone."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from trainmake.artifact.meta import Summary
from trainmake.bench.running import example
from trainmake.bench.timing import Options
from trainmake.recipes.backbones.backbone import Backbone
from trainmake.recipes.base import Batch
from trainmake.recipes.dense.recipe import DenseTuning
from trainmake.stages.model.stage import Model
from trainmake.train.batches import to_batch
from trainmake.workspace import Workspace

Dense = DenseTuning[Any, Any, Any]
_BATCH, _WARMUP = 4, 0.05
_DEMO_STEPS = 100


class Trained(NamedTuple):
    recipe: Dense
    summary: Summary
    seconds: float


def trained_example(name: str, options: Options) -> Trained:
    settings, dataset = example(name, name), {"kind": "labelme"}
    if options.images:
        dataset = {"kind": "images", "path": str(options.images)}
    else:
        settings["steps"] = _DEMO_STEPS
    space = Workspace(
        precision=options.precision,
        datasets={"photos": dataset},
        models={name: settings},
    )
    # The first optimiser triggers seconds of imports, which must not count against the first run.
    torch.optim.Adam([torch.zeros(1)])
    training, start = space.training(name), time.perf_counter()
    training.run(space.worker)
    seconds = time.perf_counter() - start
    stage = space.graph.job(Model, name)
    summary = space.build(stage).meta.summary
    recipe = stage.spec.open(space.worker, stage, space.worker.hardware(stage))
    return Trained(cast(Dense, recipe), summary, seconds)


def backbone_of(recipe: Dense) -> tuple[Backbone, list[int]]:
    """Return the recipe's backbone as it was published, and its maps' channels."""
    torch.manual_seed(0)
    ours = recipe.network()
    return ours.body, [each[0].in_channels for each in ours.pyramid.narrowing]


def train(
    recipe: Dense,
    network: nn.Module,
    loss: Callable[[Batch, bool], Tensor],
    rates: tuple[float, float],
    seconds: float,
) -> int:
    """Train on whole photos with frozen norms and a cosine, and return the steps.

    `loss` is told whether to mirror its batch. `rates` are the backbone's and the head's.
    """
    (body,) = (each for each in network.train().modules() if isinstance(each, Backbone))
    pretrained = set(body.eval().parameters())
    head = [each for each in network.parameters() if each not in pretrained]
    optimizer = torch.optim.AdamW([{"params": each} for each in (list(body.parameters()), head)])
    table, random = recipe.judged("train"), np.random.default_rng(0)
    start, steps = time.perf_counter(), 0
    while (done := (time.perf_counter() - start) / seconds) < 1 or not steps:
        rows = table.take(random.integers(len(table), size=_BATCH))
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * min(done / _WARMUP, (1 + math.cos(math.pi * done)) / 2)
        optimizer.zero_grad()
        with recipe.hardware.autocast():
            value = loss(to_batch(rows, recipe.hardware.device), random.random() < 0.5)
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        steps += 1
    network.eval()
    return steps
