"""Computing a stage's fingerprint, from its inputs' hashes and the precision chosen for `auto`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from trainmake.artifact.meta import InputFacts, Meta
from trainmake.artifact.store import Pin, Store
from trainmake.pipeline.carryover import CARRIED_FROM, CarryOver
from trainmake.pipeline.definition import Definition, FileDefinition


class Resolver:
    def __init__(
        self,
        store: Store,
        finished: Callable[[Any], Meta | None] = Definition.published,
        unpinned: str | None = None,
    ) -> None:
        """`finished` returns an input's meta.json. By default that is the published meta.json.

        `unpinned` is the precision to assume for `auto` where no job has chosen one yet.
        """
        self._store = store
        self._finished = finished
        self._unpinned = unpinned
        self._wanted: dict[Definition, Meta | None] = {}

    def wanted(self, stage: Definition) -> Meta | None:
        """Return the record, with its fingerprint, that the stage should have, or None if not yet known."""
        if self._wanted.get(stage) is None:
            self._wanted[stage] = self._resolve(stage)
        return self._wanted[stage]

    def hardware_pin(self, stage: Definition) -> Pin:
        """Return the saved choice of device and precision, which a stage's splits, shards and phases share."""
        stage = stage.first_phase
        content = {name: read.files for name, read in (self._inputs(stage) or {}).items()}
        settings = {**stage.settings, "split": None, "precision": stage.precision}
        return self._store.pin("hardware", stage.kind, settings, content)

    @cached_property
    def _stand_ins(self) -> dict[str, str]:
        return CarryOver.read(self._store).stand_ins

    def _inputs(self, stage: Definition) -> dict[str, InputFacts] | None:
        inputs = {}
        for name, parent in stage.inputs.items():
            meta = self._finished(parent)
            if meta is None:
                return None
            read = {f: meta.files[f].sha256 for f in stage.files_read(parent) if f in meta.files}
            inputs[name] = InputFacts(
                path=parent.output.as_posix(), fingerprint=meta.fingerprint, files=read
            )
        return inputs

    def _resolve(self, stage: Definition) -> Meta | None:
        if isinstance(stage, FileDefinition):
            return stage.known(self._store)
        inputs = self._inputs(stage)
        if inputs is None:
            return None
        after = self.wanted(stage.after) if stage.after else None
        if stage.after and after is None:
            return None
        precision = stage.precision
        if precision == "auto":
            pinned = self.hardware_pin(stage).get()
            precision = pinned["precision"] if pinned else self._unpinned
            if precision is None:
                return None
        settings = stage.settings | ({"precision": precision} if precision else {})
        wanted = Meta.begin(
            stage.kind, stage.version, settings, inputs, after.fingerprint if after else None
        )
        if wanted.fingerprint not in self._stand_ins:
            return wanted
        settings |= {CARRIED_FROM: self._stand_ins[wanted.fingerprint]}
        return Meta.begin(stage.kind, stage.version, settings, inputs, wanted.after)
