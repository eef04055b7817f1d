"""One phase of a model's training. It is never published: chunks advance it in the store."""

from __future__ import annotations

import gc
import shutil
from collections.abc import Iterable
from typing import TYPE_CHECKING

from trainmake import __version__, console
from trainmake.artifact import files
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Entry
from trainmake.cache import digests
from trainmake.config.models import TrainedSettings
from trainmake.pipeline.changes import what_changed
from trainmake.pipeline.fetcher import Fetcher
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.learning import Learning
from trainmake.pipeline.learnt import Learnt
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import CacheStage
from trainmake.stages.model.spec import ModelSpec
from trainmake.stages.source import source
from trainmake.train.run import LEARNT, Run

if TYPE_CHECKING:
    from trainmake.recipes.base import Recipe
    from trainmake.train.loop import Trainer
    from trainmake.train.replica import Assignment

_RUN_FILES = ("last.safetensors", "metrics.csv", "run.json")


class Training(Stage):
    kind = "train"
    version = 2
    pattern = PathPattern("models/{model}/phases/{number}/meta.json")

    def __init__(self, graph: Graph, name: str, number: int) -> None:
        super().__init__(graph, model=name, number=number)
        self.spec = ModelSpec.of(graph, name)
        model = self.spec.settings
        assert isinstance(model, TrainedSettings)
        self.model = model
        self.number = number
        self.phase = model.resolved_phases()[number]
        self.earlier = graph.job(Training, name, number - 1) if number else None
        self.after = self.earlier
        self.first_step: int = self.earlier.last_step if self.earlier else 0
        self.last_step: int = self.first_step + self.phase.steps
        self.live = self.path.parents[1] / "live"
        """The folder that shows the newest previews and metrics during training."""
        self._events = graph.results.root / "tensorboard" / name
        self.inputs = dict(self.spec.inputs)
        if number == 0 and model.init_from:
            place = f"models.{name}.init_from"
            self.inputs["init_from"] = source(graph, place, "weights", model.init_from)
        self.settings = self.spec.fingerprinted(finished=False) | self.phase.without()
        self.precision = graph.config.precision

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {}  # a phase has no Snakemake rule

    def files_read(self, parent: Stage) -> Iterable[str]:
        if isinstance(parent, CacheStage):
            return digests.read_by(self.model.training_data())
        return parent.content

    def box(self) -> tuple[str, str]:
        return "model", self.spec.name

    def run(self, worker: Worker) -> None:
        self.advance(worker, self.phase.steps)

    def build(self, worker: Worker, entry: Entry) -> Summary:
        return self._train(worker, Run(entry), self.phase.steps).finish()

    def fetch(self, fetcher: Fetcher, entry: Entry) -> bool:
        title = f"{self.spec.name}, phase {self.number + 1}"
        return bool(fetcher.entry(entry, title, _RUN_FILES)) or fetcher.checkpoint(
            Run(entry), title
        )

    def finished_runs(self, worker: Worker) -> list[Run]:
        """Return the finished runs of this phase and earlier ones, rebuilding any that is damaged or gone."""
        earlier = self.earlier.finished_runs(worker) if self.earlier else []
        return [*earlier, self.advance(worker, self.phase.steps)]

    def advance(self, worker: Worker, until: int) -> Run:
        """Train this phase up to step `until`. If the stored run is already there, torch is not imported."""
        wanted = worker.wanted(self)
        entry = worker.store.entry(wanted.fingerprint)
        run = Run(entry)
        last = until == self.phase.steps

        def is_there() -> bool:
            return bool(entry.intact_or_reopened()) if last else run.step() >= until

        with entry.lock(self.spec.name):
            if is_there() or (self.fetch(worker.fetcher, entry) and is_there()):
                # The same rows may now come from another index, so point the lineage at that index.
                meta = entry.meta()
                if meta and meta.inputs != wanted.inputs:
                    meta.model_copy(update={"inputs": wanted.inputs}).write(
                        entry.folder / "meta.json"
                    )
                console.log(f"run {run.id} is already past step {self.first_step + until}")
            elif last:
                # The last checkpoints stay, so that a damaged result costs no training.
                worker.finish(self, wanted, self.build(worker, entry), keep_work=True)
            else:
                self._train(worker, run, until)
        return run

    def _train(self, worker: Worker, run: Run, until: int) -> Trainer:
        from trainmake.train.replica import CardIsFull

        trainer = self.open_trainer(worker, run)
        worker.facts["compiled"] = trainer.kernels.in_use
        try:
            trainer.train_until(until)
        except CardIsFull as full:
            if worker.team:
                raise  # the other processes are in the middle of a step
            console.warn(f"{full}; going back to the last save")
        else:
            return trainer
        del trainer
        gc.collect()
        return self._train(worker, run, until)

    def run_in(self, worker: Worker) -> Run:
        return Run(worker.store.entry(worker.wanted(self).fingerprint))

    def open_trainer(self, worker: Worker, run: Run) -> Trainer:
        """Return a trainer at the run's newest checkpoint. The caller holds the run's lock."""
        from trainmake.train.live import Live
        from trainmake.train.loop import Trainer

        earlier = self.earlier.finished_runs(worker) if self.earlier else []
        recipe, assignment = self._assignment(worker, run)
        wanted = worker.wanted(self)
        self._take_over(run, wanted)
        if not (run.entry.folder / LEARNT).exists():
            files.write_json(run.entry.folder / LEARNT, self._learnt(worker, run).to_json())
        self.describe(run, wanted)
        return Trainer(recipe, assignment, Live(self.live, self._events, [*earlier, run]))

    def describe(self, run: Run, wanted: Meta) -> None:
        """Write the run's run.json, which says what it is until it has a meta.json."""
        about = {"model": self.spec.name, "first_step": self.first_step, "trainmake": __version__}
        about |= wanted.model_dump(include={"format", "version", "settings", "inputs", "after"})
        files.write_json(run.entry.folder / "run.json", about)

    def _learnt(self, worker: Worker, run: Run) -> Learnt:
        """Return what the run learns from, as its first chunk found it, so that every chunk scores alike."""
        kept = files.read_json(run.entry.folder / LEARNT)
        if kept:
            return Learnt.from_json(kept)
        wanted = worker.wanted(self)
        return Learning(worker.store).of_learner(
            wanted.inputs, wanted.after, self.model.training_data()
        )

    def follow(self, worker: Worker) -> None:
        """Take this process's share of the steps that the leader takes."""
        from trainmake.train.replica import Replica

        Replica(*self._assignment(worker, self.run_in(worker))).follow()

    def _assignment(self, worker: Worker, run: Run) -> tuple[Recipe, Assignment]:
        from torch import nn

        from trainmake.compute import threads
        from trainmake.compute.team import Team
        from trainmake.train import weights
        from trainmake.train.replica import Assignment

        threads.keep_freed_memory()
        leak = self.spec.leak(worker, lambda: self._learnt(worker, run))
        recipe = self.spec.open(worker, self, worker.hardware(self), leak)
        team = worker.team or Team()

        def network(state: weights.State | None) -> nn.Module:
            if state is None and self.earlier:
                before = self.earlier.run_in(worker).entry
                state = weights.read(before.folder / "last.safetensors")[0]
            if state is None and "init_from" in self.inputs:
                return recipe.given_network("init_from")
            built = recipe.network(state)
            if state is None and team.leads:  # the other processes get the leader's weights
                recipe.start(built, self.phase)
            return built

        return recipe, Assignment(
            name=self.spec.name,
            settings=self.model,
            number=self.number,
            phase=self.phase,
            first_step=self.first_step,
            total_steps=sum(phase.steps for phase in self.model.resolved_phases()),
            seed=self.spec.seed,
            run=run,
            network=network,
            team=team,
            confirm=worker.confirm,
        )

    def _take_over(self, run: Run, wanted: Meta) -> None:
        """Point `live/` at this run, with a warning if that sets an unfinished run aside."""
        before = files.read_json(self.live / "run.json")
        if before and before["fingerprint"] == wanted.fingerprint:
            return
        other = Run(run.entry.store.entry(before["fingerprint"])) if before else None
        if other and other.step() and not other.entry.meta():
            about = other.about()
            console.warn(
                f"{self.spec.name}: setting aside run {other.id} at step {about['first_step'] + other.step()} of "
                f"{about['first_step'] + about['settings']['steps']}, because {what_changed(about, wanted.model_dump())}. "
                f"It stays in the store: undo the change to continue it, or set `init_from: {other.id}` to start from its weights."
            )
        (self.live.parent / "DONE").unlink(missing_ok=True)  # users' scripts wait for DONE
        shutil.rmtree(self.live, ignore_errors=True)
        files.write_json(self.live / "run.json", {"run": run.id, "fingerprint": wanted.fingerprint})
