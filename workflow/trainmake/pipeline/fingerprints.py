"""From a stage to its fingerprint, which needs its inputs' hashes and its pinned precision."""

from collections.abc import Callable
from typing import Any

from trainmake.artifact.meta import InputFacts, Meta
from trainmake.artifact.store import Pin, Store
from trainmake.pipeline.definition import Definition, FileDefinition


class Resolver:
    def __init__(
        self,
        store: Store,
        finished: Callable[[Any], Meta | None] = Definition.published,
        unpinned: str | None = None,
    ) -> None:
        """`finished` gives an input's meta.json; a job takes them as they are published.

        `unpinned` is the precision to assume for `auto` where no job has pinned one.
        """
        self._store = store
        self._finished = finished
        self._unpinned = unpinned
        self._wanted: dict[Definition, Meta | None] = {}

    def wanted(self, stage: Definition) -> Meta | None:
        """The stage's meta.json up to its fingerprint, or None while that cannot be known."""
        if self._wanted.get(stage) is None:
            self._wanted[stage] = self._resolve(stage)
        return self._wanted[stage]

    def hardware_pin(self, stage: Definition) -> Pin:
        """Where `auto` is resolved for this work. Its splits, shards and phases share one choice."""
        stage = stage.first_phase
        content = {name: read.files for name, read in (self._inputs(stage) or {}).items()}
        return self._store.pin("hardware", stage.kind, {**stage.settings, "split": None}, content)

    def _inputs(self, stage: Definition) -> dict[str, InputFacts] | None:
        inputs = {}
        for name, parent in stage.inputs.items():
            if (meta := self._finished(parent)) is None:
                return None
            read = {file: meta.files[file].sha256 for file in parent.content if file in meta.files}
            inputs[name] = InputFacts(
                path=parent.output.as_posix(), fingerprint=meta.fingerprint, files=read
            )
        return inputs

    def _resolve(self, stage: Definition) -> Meta | None:
        if isinstance(stage, FileDefinition):
            return stage.known(self._store)
        if (inputs := self._inputs(stage)) is None:
            return None
        after = self.wanted(stage.after) if stage.after else None
        if stage.after and after is None:
            return None
        settings = dict(stage.settings)
        if settings.get("precision") == "auto":
            pinned = self.hardware_pin(stage).get()
            settings["precision"] = pinned["precision"] if pinned else self._unpinned
            if settings["precision"] is None:
                return None
        return Meta.begin(
            stage.kind, stage.version, settings, inputs, after.fingerprint if after else None
        )
