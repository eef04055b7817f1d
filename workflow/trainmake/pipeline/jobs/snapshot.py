"""An export of a run that is still training. It only reads the run, so it can go on beside it."""

import dataclasses
from pathlib import Path
from typing import Any

import safetensors.torch

from trainmake.artifact.digest import bytes_hash
from trainmake.artifact.resolve import Resolver
from trainmake.artifact.store import Entry
from trainmake.compute.hardware import CPU
from trainmake.errors import UserError
from trainmake.pipeline.jobs.export import through_gate
from trainmake.pipeline.jobs.recipe import open_recipe
from trainmake.pipeline.jobs.worker import Worker
from trainmake.train import checkpoint
from trainmake.train.run import Run


def snapshot(worker: Worker, name: str, kind: str) -> Path:
    resolver = Resolver(published=True)
    for phase in reversed(worker.graph.phases(name)):
        if (record := resolver.record(phase)) and (
            saved := checkpoint.newest(run := Run(Entry(record.fingerprint)), repair=False)
        ):
            break
    else:
        raise UserError(
            f"{name} has no checkpoint under the present settings. `trainmake status` shows its runs."
        )
    recipe = open_recipe(worker, phase, CPU)
    state, step = (saved.best, saved.best_step) if saved.best else (saved.network, saved.step)
    step += phase.args["first_step"]
    export = worker.graph.export(name, kind)
    settings = {
        **export.settings,
        "run": run.id,
        "step": step,
        "weights": bytes_hash(safetensors.torch.save(state)),
    }
    stage = dataclasses.replace(
        export,
        target=f"snapshots/{name}-{run.id}-{step}.{kind}",
        settings=settings,
        inputs=phase.inputs,
    )

    def build(entry: Entry) -> dict[str, Any]:
        network = recipe.network(state)
        recipe.finalise(network)
        return through_gate(worker, stage, entry, recipe, network)

    worker.produce(stage, worker.record(stage), build)
    return stage.path
