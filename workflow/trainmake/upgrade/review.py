"""Telling the user's changes from the release's. Only the user's make an earlier result stale."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from trainmake.artifact.digest import file_hash
from trainmake.artifact.meta import Meta
from trainmake.config.caches import FeatureSettings
from trainmake.config.models import ExportSettings
from trainmake.errors import UserError
from trainmake.pipeline.changes import changed_settings
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.settings import is_code
from trainmake.stages.export import Export
from trainmake.stages.features.stage import Features
from trainmake.stages.index import Index
from trainmake.stages.model.stage import Model
from trainmake.stages.model.training import Training
from trainmake.stages.source import Source
from trainmake.upgrade import history
from trainmake.upgrade.data import Rereading
from trainmake.upgrade.earlier import EarlierWork

_JUDGED_ELSEWHERE = ("model", "phases", "trust_remote_code")


class Review:
    def __init__(self, earlier: EarlierWork, models: Mapping[str, Any], scratch: Worker) -> None:
        """`models` has each model's entry as the user wrote it. Datasets are read with `scratch`."""
        self.earlier = earlier
        self._written = models
        self._examine = functools.cache(lambda index: index.examine(scratch))
        self._verdicts: dict[tuple[Stage, str], str | None] = {}
        self._rereadings: dict[tuple[Index, str], Rereading] = {}

    def why_stale(self, stage: Stage, old: Meta) -> str | None:
        """Return why the earlier result cannot stand for the stage, or None if it can.

        Raise if the user's files cannot be read, so that this is not known.
        """
        key = stage, old.fingerprint
        if key not in self._verdicts:
            self._verdicts[key] = next(self._changes(stage, old), None)
        return self._verdicts[key]

    def _changes(self, stage: Stage, old: Meta) -> Iterator[str]:
        for key, (then, now, is_the_releases) in self._differences(stage, old).items():
            if not is_the_releases:
                yield from changed_settings(then, now, key)
        recorded = old.settings.get("precision")
        if stage.precision not in (None, "auto", recorded):
            yield f"precision went from {recorded} to {stage.precision}"
        yield from self._changed_inputs(stage, old)
        if isinstance(stage, Model):
            # A model's record lacks its runs' precision and `init_from`.
            for phase, run in zip(stage.phases, self.earlier.runs_up_to(old.after), strict=False):
                yield from filter(None, [self.why_stale(phase, run)])
        if isinstance(stage, Model | Training) and stage.spec.index:
            rereading = self.reread(stage.spec.index, old)
            if rereading is None:
                yield "the record of its dataset is gone"
            elif not stage.spec.settings.given and rereading.teaches_otherwise(
                stage.spec.settings.training_data()
            ):
                yield rereading.describe()

    # Settings

    def changed_defaults(self, stage: Stage, old: Meta) -> dict[str, Any]:
        """Return the settings in which the earlier result had another default than today's."""
        differences = self._differences(stage, old).items()
        changed = {key: then for key, (then, _, is_the_releases) in differences if is_the_releases}
        if "pretrained" not in stage.inputs:
            changed.pop("train_scale", None)  # it shrinks only a pretrained network's views
        return changed

    def _differences(self, stage: Stage, old: Meta) -> dict[str, tuple[Any, Any, bool]]:
        """Map each setting that differs to its earlier value, today's, and whether only its default moved."""
        group, kinds, written = stage.kind, list[type[BaseModel]](), dict[str, Any]()
        if isinstance(stage, Model | Training | Export):
            kinds = [type(each) for each in (stage.spec.settings, stage.spec.dataset) if each]
            recipe, written = stage.spec.settings.recipe, self._written[stage.spec.name]
            group = history.OWN_RECIPE if is_code(recipe) else recipe
        if isinstance(stage, Export | Features):
            kinds.append(ExportSettings if isinstance(stage, Export) else FeatureSettings)
        defaults = {key: info.default for kind in kinds for key, info in kind.model_fields.items()}

        phases = written.get("phases") or [{}]
        pairs = [
            (
                old.settings,
                stage.settings,
                phases[stage.number] if isinstance(stage, Training) else {},
            )
        ]
        if isinstance(stage, Model):
            before, now = old.settings.get("phases", []), stage.settings.get("phases", [])
            if len(before) != len(now):
                return {"the number of phases": (len(before), len(now), False)}
            pairs += zip(before, now, phases, strict=False)
        differences = {}
        for recorded, settings, phase in pairs:
            for key in (key for key in settings if key not in _JUDGED_ELSEWHERE):
                then = recorded.get(key, history.unrecorded_value(group, key, defaults.get(key)))
                if then != settings[key]:
                    is_unwritten = key not in written and key not in phase
                    verdict = (
                        then,
                        settings[key],
                        is_unwritten and history.was_default(group, key, then),
                    )
                    if key not in differences or not verdict[2]:
                        differences[key] = verdict
        return differences

    # Inputs

    def _changed_inputs(self, stage: Stage, old: Meta) -> Iterator[str]:
        for name in dict.fromkeys([*stage.inputs, *old.inputs]):
            if name.endswith("_test") or name in ("index", "photos"):
                continue  # a dataset is judged by its items, and only what is learnt from it counts
            if name not in stage.inputs or name not in old.inputs:
                yield f"it {'now has' if name in stage.inputs else 'no longer has'} `{name}`"
                continue
            parent, before = stage.inputs[name], self.earlier.input(old.inputs[name])
            if before is None:
                yield f"the record of its {name} is gone"
            elif before.stage == "source":
                if not self._has_same_files(parent, before, old.inputs[name].path):
                    yield f"its {name} changed"
            elif reason := self._why_input_is_stale(parent, before):
                yield f"it comes from {parent.path} ({reason})"

    def _why_input_is_stale(self, parent: Stage, before: Meta) -> str | None:
        if not isinstance(parent, Model):
            return self.why_stale(parent, before)
        newest = self.earlier.published(parent)
        if newest is None or any(newest.files[n] != before.files[n] for n in parent.content):
            return "it has other weights now"
        return self.why_stale(parent, newest) or self.why_unfinished(parent, newest)

    def _has_same_files(self, source: Stage, before: Meta, path: str) -> bool:
        if not isinstance(source, Source):
            return (
                source.output.as_posix() == path
            )  # a download's path follows from what was asked for
        for maker in source.upstream:
            made = self.earlier.published(maker)
            if made and (self.why_stale(maker, made) or self.why_unfinished(maker, made)):
                return False
        hashes = set(map(file_hash, source.paths()))
        recorded = set(before.inputs["data"].files.values())
        # The first release did not list the modules that a Python file imports.
        is_code = source.name.endswith(".py")
        return recorded <= hashes if is_code else recorded == hashes

    # Data

    def reread(self, index: Index, old: Meta) -> Rereading | None:
        """Return the index that a result was made from beside today's, or None if the earlier one is gone."""
        problem = index.missing_input()
        if problem:
            raise UserError(problem)
        before = self.earlier.index_of(old)
        if before is None:
            return None
        self._examine(index)
        return self._rereadings.setdefault(
            (index, before.meta.fingerprint), Rereading(before, index)
        )

    def has_other_held_out(self, model: Model, old: Meta) -> bool:
        rereading = model.spec.index and self.reread(model.spec.index, old)
        if not rereading:
            return False
        held_out = model.spec.settings.training_data()._replace(splits=("val", "test"))
        return rereading.differs(held_out)

    def why_unfinished(self, model: Stage, old: Meta) -> str | None:
        """Return why a model whose training stands must still be finished again by a run, or None."""
        if self.earlier.result(old) is None:
            return "its files are damaged"
        if not isinstance(model, Model) or not model.spec.index:
            return None
        rereading = self.reread(model.spec.index, old)
        assert rereading is not None
        doubt = model.spec.index.why_unusable_as_examined(model.spec.task)
        if doubt:
            return doubt.rstrip(".")
        if self.has_other_held_out(model, old) and not rereading.has_same_files:
            return rereading.describe()
        return None
