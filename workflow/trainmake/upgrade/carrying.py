"""Carrying out a plan. Each result gets a new entry, with links to the earlier files, and is then published.

Every step first looks for its own result, so a second attempt continues where a killed one ended.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry
from trainmake.pipeline.carryover import CARRIED_FROM, CarryOver
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.learning import Learning
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.stages.array_file import FeaturesArray, TeacherArray
from trainmake.stages.cache import CacheStage, SplitCache
from trainmake.stages.model.stage import Model
from trainmake.stages.model.training import Training
from trainmake.stages.tensor import Tensor
from trainmake.train.run import CHOICES, LEARNT, Run
from trainmake.upgrade import history, rows
from trainmake.upgrade.earlier import EarlierWork, release_of
from trainmake.upgrade.planning import Carry, UpgradePlan

if TYPE_CHECKING:
    from torch import nn

    from trainmake.recipes.base import Recipe

_OF_THE_TRAINING = ("steps", "checkpoint", "phases", "selection", "n_train")
"""The keys of a model's summary that scoring it again does not give."""


class Carrier:
    def __init__(self, graph: Graph, earlier: EarlierWork, plan: UpgradePlan, threads: int) -> None:
        self._graph = graph
        self._earlier = earlier
        self._plan = plan
        self._threads = threads
        self._store = graph.results.store
        self._record = CarryOver.read(self._store)
        self._done: set[Stage] = set()

    def run(self) -> None:
        """The caller has claimed the store."""
        self._record.is_under_way = True
        self._record.write(self._store)
        self._earlier.save()
        for stage in self._plan.carries:
            for each in stage.siblings() if isinstance(stage, SplitCache) else [stage]:
                if each in self._plan.carries or each in self._graph.listed:
                    self._make(each)
        self._record.reviewed |= dict.fromkeys(self._plan.reviewed, __version__)
        self._record.reasons |= self._plan.reasons
        self._record.write(self._store)
        self._earlier.forget()
        self._record.is_under_way = False
        self._record.write(self._store)

    def _make(self, stage: Stage) -> None:
        """Carry a stage or build it, after its inputs. Nothing is trained."""
        if stage in self._done:
            return
        self._done.add(stage)
        for parent in filter(None, [*stage.upstream, stage.after]):
            self._make(parent)
        worker, carry = Worker.of(self._graph.plan, self._threads), self._carry_for(stage)
        self._pin_precision(stage, carry)
        if carry:
            self._carry(stage, carry, worker)
        if isinstance(stage, Training):
            return
        stage.perform(worker)
        for receipts in ("chunks", "shards") if carry else ():
            shutil.rmtree(stage.path / receipts, ignore_errors=True)
        if carry and isinstance(stage, CacheStage):
            for array in self._array_files(stage, carry.old):
                self._make(array)

    def _carry_for(self, stage: Stage) -> Carry | None:
        """The cache of a split that the earlier release did not make is filled from those of the others."""
        others = stage.siblings() if isinstance(stage, SplitCache) else []
        return next(filter(None, map(self._plan.carries.get, [stage, *others])), None)

    def _pin_precision(self, stage: Stage, carry: Carry | None) -> None:
        """Have `precision: auto` stay what it chose."""
        precision = carry.old.settings.get("precision") if carry else None
        if carry and isinstance(stage, Model) and stage.phases:
            precision = carry.old.summary["phases"][0]["precision"]  # its runs may be gone
            stage = stage.phases[0]
        if precision and stage.precision == "auto":
            pin = Resolver(self._store).hardware_pin(stage)
            pin.set(pin.get() or {"precision": precision})

    def _carry(self, stage: Stage, carry: Carry, worker: Worker) -> None:
        wanted = worker.wanted(stage)
        is_exact = isinstance(stage, CacheStage) and rows.has_todays_bytes(stage, carry.old)
        if not is_exact and CARRIED_FROM not in wanted.settings:
            self._record.stand_ins[wanted.fingerprint] = carry.old.fingerprint
            self._record.write(self._store)
            wanted = worker.wanted(stage)
        entry, old = self._store.entry(wanted.fingerprint), self._earlier.result(carry.old)
        with entry.lock(stage.target):
            if isinstance(stage, Training):
                self._carry_run(stage, carry, wanted, entry)
            elif entry.intact_or_reopened() or old is None:
                return
            elif isinstance(stage, CacheStage):
                self._copy_rows(stage, worker, entry)
            elif isinstance(stage, Model):
                self._finish(
                    entry, wanted, carry, self._carry_model(stage, carry, old, worker, entry)
                )
            else:
                _link(old.folder, old.meta.files, entry.folder)
                self._finish(entry, wanted, carry, old.meta.summary)

    def _copy_rows(self, cache: CacheStage, worker: Worker, entry: Entry) -> None:
        """Take rows from the earlier caches of every split, since an item may now be in another."""
        others = cache.siblings() if isinstance(cache, SplitCache) else [cache]
        for carry in filter(None, map(self._plan.carries.get, others)):
            old, old_index = self._earlier.result(carry.old), self._earlier.index_of(carry.old)
            if old and old_index:
                rows.copy_rows(cache, old, old_index, worker, entry)

    def _finish(self, entry: Entry, wanted: Meta, carry: Carry, summary: Summary) -> None:
        carried = carry.old.summary.get("carried") or {"trainmake": release_of(carry.old)}
        carried = carried | {"made_with": carry.made_with | carried.get("made_with", {})}
        facts = carry.old.run | {"versions": carry.old.run["versions"] | {"trainmake": __version__}}
        entry.finish(wanted, summary | {"carried": carried}, facts)

    def _carry_run(self, phase: Training, carry: Carry, wanted: Meta, entry: Entry) -> None:
        old, new = Run(self._store.entry(carry.old.fingerprint)), Run(entry)
        if not entry.meta() and not new.step():
            learnt = Learning(self._store).of_entry(old.entry)
            if not old.entry.meta():  # it goes on with today's training split
                learnt |= Learning(self._store).of_learner(
                    wanted.inputs, None, phase.model.training_data()
                )
                kept = {
                    key: carry.made_with[key]
                    for key in history.NOW_CHOSEN
                    if key in carry.made_with
                }
                files.write_json(entry.work / CHOICES, kept)
            files.write_json(entry.folder / LEARNT, learnt.to_json())
            phase.describe(new, wanted)
            if old.entry.meta():
                _link(old.entry.folder, carry.old.files.keys() - {"run.json", LEARNT}, entry.folder)
                self._finish(entry, wanted, carry, carry.old.summary)
            else:
                # The newest checkpoint comes first, and only after all that goes with it.
                beside = (*old.entry.folder.glob("previews/*.png"), *old.entry.work.glob("*.json"))
                paths = (*beside, *(saved.path for saved in old.checkpoints()))
                _link(
                    old.entry.folder, (p.relative_to(old.entry.folder) for p in paths), entry.folder
                )
        if self._earlier.live_run(phase.spec.name) == carry.old.fingerprint:
            files.write_json(
                phase.live / "run.json", {"run": new.id, "fingerprint": wanted.fingerprint}
            )

    def _carry_model(
        self, model: Model, carry: Carry, old: Result, worker: Worker, entry: Entry
    ) -> Summary:
        """Write a model's files, and return its summary."""
        learnt, summary = Learning(self._store).of_result(old), old.meta.summary
        if carry.rescore:
            from trainmake.stages.model.completion import save_and_score

            scores = save_and_score(model, worker, entry, learnt, lambda recipe: _load(recipe, old))
            summary = scores | {"demo": summary["demo"]}
        unwritten = (name for name in old.meta.files if not (entry.folder / name).exists())
        _link(old.folder, [*unwritten, *model.content], entry.folder)
        files.write_json(entry.folder / LEARNT, learnt.to_json())
        files.write(entry.folder / "DONE", f"{entry.fingerprint}\n".encode())
        return summary

    def _array_files(self, cache: CacheStage, old: Meta) -> list[Stage]:
        """Return the stages of the files that users' scripts read from a cache of features or outputs."""
        stages: list[Stage] = []
        for kind in (FeaturesArray, TeacherArray):
            for name in cache.array_names if isinstance(cache, kind.cache_kind) else ():
                stage = self._graph.job(kind, cache, name)
                if (
                    f"{name}.npy" in old.files
                    or self._earlier.published(stage)
                    or stage in self._graph.listed
                ):
                    stages.append(stage)
        tensors = (
            s
            for s in self._graph.optional()
            if isinstance(s, Tensor) and s.inputs["cache"] is cache
        )
        return [*stages, *filter(self._earlier.published, tensors)]


def _link(source: Path, names: Iterable[str | Path], target: Path) -> None:
    for name in names:
        files.link(source / name, target / name)


def _load(recipe: "Recipe", old: Result) -> tuple["nn.Module", Summary]:
    """Return an earlier model's finished network, and the start of its summary."""
    import safetensors.torch

    from trainmake.recipes.probe.recipe import Probe

    summary = {key: old.meta.summary[key] for key in _OF_THE_TRAINING if key in old.meta.summary}
    if isinstance(recipe, Probe):
        recipe.penalty = summary["selection"]["penalty"]
    path = old.folder / "model.safetensors"
    return recipe.network(safetensors.torch.load_file(path), path), summary
