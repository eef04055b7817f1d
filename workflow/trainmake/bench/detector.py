"""`examples/detector.yaml`, beside a plain torchvision detector that trains for as long."""

import time
from collections.abc import Iterator
from typing import cast

import torch

from trainmake.bench import fcos
from trainmake.bench.timing import Line, Options
from trainmake.bench.workspace import Workspace, example
from trainmake.config.editions import EDITIONS
from trainmake.datasets.recognising import kind_of
from trainmake.recipes.detector.recipe import Detector
from trainmake.stages.model.stage import Model
from trainmake.tasks.detection.scores import AveragePrecision

_DEMO_STEPS = 100


def measure(options: Options) -> Iterator[Line]:
    settings, dataset = example("detector", "detector"), {"kind": "voc"}
    if options.images:
        dataset = {"kind": kind_of(options.images), "path": str(options.images)}
    else:
        settings["steps"] = _DEMO_STEPS
    space = Workspace(
        edition=max(EDITIONS),
        precision=options.precision,
        datasets={"photos": dataset},
        models={"detector": settings},
    )
    # The first optimiser triggers seconds of imports, which must not count against the first run.
    torch.optim.Adam([torch.zeros(1)])
    training, start = space.training("detector"), time.perf_counter()
    training.run(space.worker)
    seconds = time.perf_counter() - start
    summary = space.build(stage := space.graph.job(Model, "detector")).meta.summary
    recipe = cast(Detector, stage.spec.open(space.worker, stage, space.worker.hardware(stage)))
    plain, steps = fcos.trained(recipe, seconds)
    for split, table in recipe.held_out_splits().items():
        theirs = AveragePrecision(table.column("boxes"), fcos.outputs(plain, recipe, table)).mean()
        for name, (map50, whole), taken in (
            ("trainmake", [summary[f"{split}_box_map{n}"] for n in ("50", "")], summary["steps"]),
            ("torchvision's FCOS", [theirs[0], theirs.mean()], steps),
        ):
            work = f"{taken} steps in {seconds:.0f} s"
            yield Line(f"{name}: {split} box mAP50", [float(map50)], "", work)
            yield Line(f"{name}: {split} box mAP", [float(whole)], "", work)
