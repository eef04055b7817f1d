"""From a stage to its fingerprint, which needs its inputs' hashes and its pinned precision."""

from trainmake.artifact.meta import InputRecord, Meta
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry, Pin


def hardware_pin(stage: Stage) -> Pin:
    """Where `auto` is resolved for a stage. Splits, shards and phases share one choice."""
    while stage.after:
        stage = stage.after
    return Pin(["hardware", stage.kind, {**stage.settings, "split": None}])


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

    def _record(self, stage: Stage) -> Meta | None:
        if stage.watches is not None:
            fingerprint = source_pin(stage).get()
            return Entry(fingerprint).meta() if fingerprint else None
        inputs = {}
        for name, parent in stage.inputs.items():
            if (meta := self.finished(parent)) is None:
                return None
            read = {file: meta.files[file].sha256 for file in parent.content if file in meta.files}
            inputs[name] = InputRecord(
                path=parent.meta_path.as_posix(), fingerprint=meta.fingerprint, files=read
            )
        after = self.record(stage.after) if stage.after else None
        if stage.after and after is None:
            return None
        settings = dict(stage.settings)
        if settings.get("precision") == "auto":
            if (pinned := hardware_pin(stage).get()) is None:
                return None
            settings["precision"] = pinned["precision"]
        return Meta.begin(
            stage.kind, stage.version, settings, inputs, after.fingerprint if after else None
        )
