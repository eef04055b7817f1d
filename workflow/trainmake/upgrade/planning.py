"""Deciding what becomes of each cache, run, model and export that an earlier release made."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from trainmake.artifact.meta import Meta
from trainmake.errors import UserError, examples
from trainmake.pipeline.graph import State
from trainmake.pipeline.learning import Learning
from trainmake.pipeline.learnt import Leak
from trainmake.pipeline.stage import Stage
from trainmake.settings import is_code
from trainmake.stages.cache import CacheStage
from trainmake.stages.export import Export
from trainmake.stages.model.stage import Model
from trainmake.stages.model.training import Training
from trainmake.stages.samples import Samples
from trainmake.train.run import Run
from trainmake.upgrade import history
from trainmake.upgrade.earlier import release_of
from trainmake.upgrade.review import Review


@dataclass(frozen=True)
class Carry:
    """An earlier result that is to stand for a stage."""

    old: Meta
    made_with: dict[str, Any] = field(default_factory=dict)
    """The settings in which it had other defaults than today's."""
    rescore: bool = False


@dataclass
class UpgradePlan:
    carries: dict[Stage, Carry] = field(default_factory=dict)
    outcomes: dict[str, list[str]] = field(default_factory=dict)
    """What happens to each model, in sentences."""
    reviewed: list[str] = field(default_factory=list)
    """The fingerprints of the earlier models and runs that the plan decides on."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each of the earlier models that is not carried is stale, by fingerprint."""
    undecided: dict[str, str] = field(default_factory=dict)
    """Why nothing can be said of some models, by name."""

    cache_bytes: int = 0
    """The size of the rows that are to be copied."""


class UpgradePlanner:
    def __init__(self, state: State, review: Review) -> None:
        self._state = state
        self._review = review
        self._earlier = review.earlier
        self._plan = UpgradePlan()

    def plan(self) -> UpgradePlan:
        graph = self._state.graph
        stages = dict.fromkeys([*graph.listed, *graph.optional()])
        stages |= dict.fromkeys(stage for _, stage in graph.published() if stage)
        for model in (stage for stage in stages if isinstance(stage, Model)):
            exports = [s for s in stages if isinstance(s, Export) and s.inputs["model"] is model]
            try:
                outcome = list(self._model(model, exports))
            except UserError as fault:
                self._plan.undecided[model.spec.name] = str(fault)
            else:
                self._plan.outcomes |= {model.spec.name: outcome} if outcome else {}
        for cache in (stage for stage in stages if isinstance(stage, CacheStage)):
            if self._can_carry_rows(cache):
                old = self._earlier.published(cache)
                assert old is not None
                self._plan.carries[cache] = Carry(old)
                packs = self._earlier.store.entry(old.fingerprint).packs().values()
                self._plan.cache_bytes += sum(packs) + sum(f.bytes for f in old.files.values())
        return self._plan

    def _is_current_as_it_is(self, stage: Stage, old: Meta) -> bool:
        meta = self._state.current(stage)
        return meta is not None and meta.fingerprint == old.fingerprint

    def _can_carry_rows(self, cache: CacheStage) -> bool:
        old = self._earlier.published(cache)
        if old is None or self._is_current_as_it_is(cache, old):
            return False
        try:
            rereading = self._review.reread(cache.index, old)
            if rereading is None or self._review.why_stale(cache, old):
                return False
        except UserError:
            return False
        # An array's row is known only by its place, so any change to the dataset could have changed it.
        on_arrays = any(isinstance(each, Samples) for each in cache.lineage())
        return not (on_arrays and rereading.arrays_differ())

    def _model(self, model: Model, exports: list[Export]) -> Iterator[str]:
        old, live = self._earlier.published(model), self._earlier.live_run(model.spec.name)
        if (old is None and live is None) or (old and self._is_current_as_it_is(model, old)):
            return
        stale = old and self._review.why_stale(model, old)
        last_run = old.after if old else None
        chains = [self._earlier.runs_up_to(end) for end in (last_run, live)]
        runs = max((self._matching_runs(model, chain) for chain in chains), key=len)
        if old and not stale:
            runs = self._matching_runs(model, chains[0])
        for phase, run in runs.items():
            self._plan.carries[phase] = Carry(run, self._review.changed_defaults(phase, run))

        if old:
            reason = stale or self._review.why_unfinished(model, old)
            if reason:
                self._plan.reasons[old.fingerprint] = reason
                is_trained = not stale and len(runs) == len(model.phases) > 0
                action = "finishes it again, without training" if is_trained else "makes it again"
                yield f"It is stale: {reason}. The next run {action}."
            else:
                yield from self._keep(model, old, exports)
        if chains[1] and live != last_run:
            yield self._describe_run(model, chains[1], runs)
        self._plan.reviewed += filter(None, [old.fingerprint if old else None, live])

    def _keep(self, model: Model, old: Meta, exports: list[Export]) -> Iterator[str]:
        made_with, cause = self._review.changed_defaults(model, old), self._why_rescored(model, old)
        self._plan.carries[model] = Carry(old, made_with, rescore=cause is not None)
        kept, remade = [], []
        for export in exports:
            before = self._earlier.published(export)
            if before:
                reason = self._why_export_is_stale(export, before)
                if reason:
                    remade.append(f"{export.target} is stale: {reason}.")
                else:
                    self._plan.carries[export] = Carry(before)
                    kept.append(export.target)
        yield f"It stays finished, and keeps {examples(kept, 8)}." if kept else "It stays finished."
        yield from remade
        if cause:
            yield f"It is scored again, since {cause}."
        if made_with:
            yield f"It had other defaults ({_format_settings(made_with)}), and takes today's when it is next trained."

    def _why_export_is_stale(self, export: Export, old: Meta) -> str | None:
        if self._earlier.result(old) is None:
            return "it is damaged"
        claims_images = old.summary["metadata"].get("preprocessing", {}).get("kind") == "image"
        is_own = is_code(export.spec.settings.recipe)
        if release_of(old) == history.FIRST_RELEASE and is_own and claims_images:
            return "the preprocessing that it records was never checked, and may be untrue"
        return self._review.why_stale(export, old)

    def _why_rescored(self, model: Model, old: Meta) -> str | None:
        index, result = model.spec.index, self._earlier.result(old)
        if index is None or result is None:
            return None
        if self._review.has_other_held_out(model, old):
            return "its held-out items are now read otherwise"
        leak = Leak.of(index.contents.items, Learning(self._earlier.store).of_result(result))
        counted = {split: old.summary.get(f"n_{split}_learnt") for split in leak.counts}
        if "metric" in old.summary and counted != leak.counts:
            return "its score included items that it has learnt from"
        missing = [name for name in model.required_files() if name not in old.files]
        return f"it lacks {examples(missing)}" if missing else None

    def _matching_runs(self, model: Model, chain: list[Meta]) -> dict[Training, Meta]:
        """Return the first of the chain's runs, for as long as each can stand for its phase."""
        matched = {}
        for phase, run in zip(model.phases, chain, strict=False):
            if self._why_run_ends(phase, run):
                break
            matched[phase] = run
        return matched

    def _why_run_ends(self, phase: Training, run: Meta) -> str | None:
        reason = self._review.why_stale(phase, run)
        if reason:
            return reason
        entry = self._earlier.store.entry(run.fingerprint)
        if entry.meta():
            return None if entry.intact() else "its files are damaged"
        changed = self._review.changed_defaults(phase, run).items()
        made_with = {key: value for key, value in changed if key not in history.NOW_CHOSEN}
        if made_with:
            return f"it has other defaults than today's. It would continue with {_format_settings(made_with)} written in the config"
        is_pretrained = "pretrained" in phase.inputs
        switches = history.other_training(
            phase.model.recipe, run.settings, is_pretrained=is_pretrained
        )
        if switches:
            return f"it was trained without {examples(switches)}, which every run now has"
        return None

    def _describe_run(self, model: Model, chain: list[Meta], runs: dict[Training, Meta]) -> str:
        run = Run(self._earlier.store.entry(chain[-1].fingerprint))
        where = f"Its run at step {run.about()['first_step'] + run.step()}"
        if chain[-1] in runs.values():
            return f"{where} continues."
        reasons = (self._why_run_ends(*pair) for pair in zip(model.phases, chain, strict=False))
        reason = next(filter(None, reasons), "the model has fewer phases")
        return f"{where} cannot continue: {reason}. Its checkpoint is kept, and `init_from: {run.id}` starts from it."


def _format_settings(settings: dict[str, Any]) -> str:
    pairs = (f"{k}: {v if isinstance(v, str) else json.dumps(v)}" for k, v in settings.items())
    return f"`{', '.join(pairs)}`"
