"""An export of a run that is still training. It only reads the run, so training can continue."""

from __future__ import annotations

import safetensors.torch
from torch import nn

from trainmake.artifact.digest import bytes_hash
from trainmake.errors import UserError
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern
from trainmake.recipes.base import Recipe
from trainmake.stages.export import Export
from trainmake.stages.model.stage import Model
from trainmake.stages.model.training import Training
from trainmake.train import checkpoint
from trainmake.train.run import Run


class Snapshot(Export):
    pattern = PathPattern("snapshots/{model}-{run}-{step}.{format}.meta.json")

    def __init__(self, graph: Graph, name: str, ending: str) -> None:
        phase, run, saved = _newest(graph, name)
        self._state, step = (
            (saved.best, saved.best_step) if saved.best else (saved.network, saved.step)
        )
        step += phase.first_step
        super().__init__(graph, name, ending, run=run.id, step=step)
        self.inputs = phase.inputs
        weights = bytes_hash(safetensors.torch.save(self._state))
        self.settings |= {"run": run.id, "step": step, "weights": weights}
        self.settings["require"] = self.bounds = {}  # an unfinished run is expected to score less

    def network(self, recipe: Recipe) -> nn.Module:
        network = recipe.network(self._state)
        recipe.finalise(network)
        return network


def _newest(graph: Graph, name: str) -> tuple[Training, Run, checkpoint.Checkpoint]:
    store = graph.results.store
    for phase in reversed(graph.job(Model, name).phases):
        wanted = Resolver(store).wanted(phase)
        if wanted:
            run = Run(store.entry(wanted.fingerprint))
            saved = checkpoint.newest(run, repair=False)
            if saved:
                return phase, run, saved
    raise UserError(
        f"{name} has no checkpoint under the present settings. `trainmake status` shows its runs."
    )
