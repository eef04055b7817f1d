"""What earlier releases left in a work folder: their published records, and their last runs.

An upgrade replaces those records one by one, so it first saves them. A second attempt reads that file.
"""

from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.meta import InputFacts, Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Results
from trainmake.jobs import KINDS
from trainmake.pipeline.stage import Stage
from trainmake.train.run import Run


def release_of(meta: Meta) -> str:
    return str(meta.run["versions"]["trainmake"])


class _Saved(BaseModel):
    published: dict[str, Meta]
    """Each record by its path inside results/."""
    live_runs: dict[str, str]
    """The fingerprint of the run that each model was last trained in."""


class EarlierWork:
    def __init__(self, results: Results, saved: _Saved) -> None:
        self._results = results
        self._saved = saved
        self.store = results.store

    @classmethod
    def find(cls, results: Results) -> Self:
        saved = files.read_json(_journal(results))
        if saved:
            return cls(results, _Saved.model_validate(saved))
        globs = {kind.pattern.glob for kind in KINDS if issubclass(kind, Stage)}
        paths = sorted({path for glob in globs for path in results.root.glob(glob)})
        published = {
            path.relative_to(results.root).as_posix(): meta
            for path in paths
            if (meta := Meta.read(path))
            and meta.is_consistent()
            and release_of(meta) != __version__
        }
        live_runs = {}
        for path in sorted(results.root.glob("models/*/live/run.json")):
            shown = files.read_json(path)
            about = shown and Run(results.store.entry(shown["fingerprint"])).about()
            if about and about.get("trainmake") != __version__:
                live_runs[path.parents[1].name] = shown["fingerprint"]
        return cls(results, _Saved(published=published, live_runs=live_runs))

    def save(self) -> None:
        """Save the records, and put into the store whatever only results/ has whole."""
        for name, meta in self._saved.published.items():
            path, entry = self._results.root / name, self.store.entry(meta.fingerprint)
            with entry.lock(name):
                if Meta.read(path) == meta and not entry.intact():
                    Result(path.parent, meta, self.store).copy_to_store()
        files.write_json(_journal(self._results), self._saved.model_dump(exclude_none=True))

    def forget(self) -> None:
        _journal(self._results).unlink(missing_ok=True)

    def at(self, name: str) -> Meta | None:
        return self._saved.published.get(name)

    def published(self, stage: Stage) -> Meta | None:
        return self.at(stage.output.relative_to(self._results.root).as_posix())

    @cached_property
    def _names(self) -> dict[str, str]:
        return {meta.fingerprint: name for name, meta in self._saved.published.items()}

    def input(self, read: InputFacts) -> Meta | None:
        """Return an input's record. The published one is preferred, since it names the newest inputs."""
        name = self._names.get(read.fingerprint)
        return self.at(name) if name else self.store.entry(read.fingerprint).meta()

    def result(self, meta: Meta) -> Result | None:
        """Return a record's files from the store, or else from results/, or None if neither has them whole."""
        entry = self.store.entry(meta.fingerprint)
        stored = entry.intact()
        if stored:
            return Result(
                entry.folder, stored.model_copy(update={"inputs": meta.inputs}), self.store
            )
        if meta.fingerprint not in self._names or meta.is_packed:
            return None
        result = Result(
            (self._results.root / self._names[meta.fingerprint]).parent, meta, self.store
        )
        is_whole = all(facts.matches(result.folder / name) for name, facts in meta.files.items())
        return result if is_whole else None

    def index_of(self, meta: Meta) -> Result | None:
        """Return the index of the dataset that a result was made from."""
        if meta.stage == "index":
            return self.result(meta)
        parents = filter(None, map(self.input, meta.inputs.values()))
        found = (self.index_of(parent) for parent in parents if parent.stage != "source")
        return next(filter(None, found), None)

    def run_record(self, run: Run) -> Meta | None:
        """Return a run's record, finished or not, or None if the store has lost the run."""
        about = run.about()
        meta = run.entry.meta()
        if meta:
            return meta
        if not about or not run.step():
            return None
        facts = {key: about[key] for key in ("settings", "inputs", "after")}
        version = about.get("version", 1)
        return Meta(stage="train", version=version, fingerprint=run.entry.fingerprint, **facts)

    def runs_up_to(self, fingerprint: str | None) -> list[Meta]:
        """Return the records of a run and the phases before it, in order. It is empty if any is gone."""
        chain: list[Meta] = []
        while fingerprint:
            meta = self.run_record(Run(self.store.entry(fingerprint)))
            if meta is None:
                return []
            chain.insert(0, meta)
            fingerprint = meta.after
        return chain

    def live_run(self, model: str) -> str | None:
        return self._saved.live_runs.get(model)


def _journal(results: Results) -> Path:
    return results.root / ".upgrade.json"
