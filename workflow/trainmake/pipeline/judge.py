"""Deciding which published results are up to date with the config and data, and why the rest are not.

Snakemake, `status`, `gc` and the report all use this, so they cannot disagree. A file's time never
decides: a result is current if its inputs are, its meta.json has the fingerprint that follows from
them, and its files have the hashes in that meta.json.
"""

import functools
from collections.abc import Mapping
from typing import Any

from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Store
from trainmake.errors import examples
from trainmake.pipeline.carryover import CarryOver
from trainmake.pipeline.changes import changed_settings, what_changed
from trainmake.pipeline.definition import Definition, FileDefinition
from trainmake.pipeline.fingerprints import Resolver


class Judge:
    """Decides which results are current. Answers are cached, so a judge describes one moment."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.published = functools.cache(Definition.published)
        self.current = functools.cache(self._current)
        self._forecast = Resolver(self.store, self._finished)
        self._as_published = Resolver(self.store, self.published)
        self._guesses = [Resolver(self.store, self.published, each) for each in ("fp32", "bf16")]

    def _current(self, stage: Definition) -> Meta | None:
        """Return the published meta.json if the result is current, or else None."""
        meta = self.published(stage)
        if meta is None or not all(map(self.current, stage.upstream)):
            return None
        return meta if self._is_wanted(stage, meta) and not self._damaged(stage, meta) else None

    def _is_wanted(self, stage: Definition, meta: Meta) -> bool:
        def identity(meta: Meta) -> object:
            return meta.fingerprint, meta.inputs, meta.stamp

        # If the store was deleted, so was the choice that `auto` made, so accept either precision.
        stored = self.store.entry(meta.fingerprint).folder.exists()
        wanted = (
            each.wanted(stage) for each in ([self._as_published] if stored else self._guesses)
        )
        return meta.is_consistent() and identity(meta) in map(identity, filter(None, wanted))

    def _damaged(self, stage: Definition, meta: Meta) -> list[str]:
        result = Result(stage.output.parent, meta, self.store)
        return [name for name in meta.files if not result.is_intact(name)] + result.damaged_packs()

    def wanted(self, stage: Definition) -> Meta | None:
        """Return the meta.json that a run would produce, or None if the store cannot yet tell."""
        return self.current(stage) or self._forecast.wanted(stage)

    def _finished(self, stage: Definition) -> Meta | None:
        meta = self.current(stage)
        if meta:
            return meta
        wanted = self._forecast.wanted(stage)
        if wanted is None:
            return None
        found = (self.store.entry(wanted.fingerprint).meta(), self.published(stage))
        return next((m for m in found if m and m.fingerprint == wanted.fingerprint), None)

    def problem(self, stage: Definition) -> str | None:
        """Return why a stage is not current, or None if it is current."""
        if self.current(stage):
            return None
        if isinstance(stage, FileDefinition) and stage.problem:
            return stage.problem
        meta = self.published(stage)
        if meta:
            return f"stale: {self._why_stale(stage, meta)}"
        wanted = self.wanted(stage)
        if wanted and self.store.entry(wanted.fingerprint).meta():
            return "finished in the store, not yet published"
        return "not built"

    def _why_stale(self, stage: Definition, meta: Meta) -> str:
        if meta.version != stage.version:
            return CarryOver.read(self.store).reasons.get(meta.fingerprint, "trainmake has changed")
        wanted = self.wanted(stage)
        if wanted and wanted.fingerprint != meta.fingerprint:
            return what_changed(meta.model_dump(), wanted.model_dump())
        if not wanted and (reasons := changed_since(stage, meta.settings)):
            return reasons
        damaged = self._damaged(stage, meta)
        if damaged:
            return f"{examples(damaged)} was changed or removed"
        if not meta.is_consistent():
            return "its meta.json was changed"
        if isinstance(stage, FileDefinition):
            return "its files have other names, sizes or times"
        cause = stage
        while earlier := next((each for each in cause.upstream if not self.current(each)), None):
            cause = earlier
        if cause is stage:
            return "its inputs were made again, or have other names"
        return f"it comes from {cause.path} ({str(self.problem(cause)).removeprefix('stale: ')})"


def changed_since(stage: Definition, recorded: Mapping[str, Any]) -> str:
    """Describe how a stage's settings differ from those `recorded`, which needs none of its inputs."""
    precision = recorded.get("precision") if stage.precision == "auto" else stage.precision
    return ", ".join(changed_settings(recorded, stage.settings | {"precision": precision}))
