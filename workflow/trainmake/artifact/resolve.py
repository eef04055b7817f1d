"""From a stage to its fingerprint, which needs its inputs' hashes and its pinned precision."""

from trainmake.artifact.meta import InputRecord, Meta
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry, Pin


def source_pin(stage: Stage) -> Pin:
    """The fingerprint that the user's files had when they last had these names and times."""
    return Pin(["source", stage.stamp])


class Resolver:
    """A job takes its inputs as published. `status` and `gc` follow the config into the store."""

    def __init__(self, *, published: bool) -> None:
        self._published = published
        self._records: dict[Stage, Meta | None] = {}

    def finished(self, stage: Stage) -> Meta | None:
        if self._published:
            return Meta.read(stage.meta_path)
        record = self.record(stage)
        if record is None:
            return None
        if meta := Entry(record.fingerprint).meta():
            return meta
        meta = Meta.read(stage.meta_path)
        return meta if meta and meta.fingerprint == record.fingerprint else None

    def record(self, stage: Stage) -> Meta | None:
        """The stage's record up to its fingerprint, or None while that cannot be known."""
        if self._records.get(stage) is None:
            self._records[stage] = self._record(stage)
        return self._records[stage]

    def hardware_pin(self, stage: Stage) -> Pin:
        """Where `auto` is resolved for this work. Its splits, shards and phases share one choice."""
        while stage.after:
            stage = stage.after
        content = {name: read.files for name, read in (self._inputs(stage) or {}).items()}
        return Pin(["hardware", stage.kind, {**stage.settings, "split": None}, content])

    def _inputs(self, stage: Stage) -> dict[str, InputRecord] | None:
        inputs = {}
        for name, parent in stage.inputs.items():
            if (meta := self.finished(parent)) is None:
                return None
            read = {file: meta.files[file].sha256 for file in parent.content if file in meta.files}
            inputs[name] = InputRecord(
                path=parent.meta_path.as_posix(), fingerprint=meta.fingerprint, files=read
            )
        return inputs

    def _record(self, stage: Stage) -> Meta | None:
        if stage.watches is not None:
            fingerprint = source_pin(stage).get()
            return Entry(fingerprint).meta() if fingerprint else None
        if (inputs := self._inputs(stage)) is None:
            return None
        after = self.record(stage.after) if stage.after else None
        if stage.after and after is None:
            return None
        settings = dict(stage.settings)
        if settings.get("precision") == "auto":
            if (pinned := self.hardware_pin(stage).get()) is None:
                return None
            settings["precision"] = pinned["precision"]
        return Meta.begin(
            stage.kind, stage.version, settings, inputs, after.fingerprint if after else None
        )
