"""What a model has learnt from: its own training items, and those of its teachers and its start.

The answer follows from the lineage. Each run and model also keeps a copy, which stays right after
`gc` has freed that lineage, and which travels through a remote.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.meta import InputFacts, Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry, Store
from trainmake.config.models import TrainingData
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.pipeline import lineage
from trainmake.pipeline.learnt import Learnt
from trainmake.train.run import LEARNT, Run, runs

_LEARNERS = ("train", "model")
_NO_LINEAGE = Learnt.unknown("its lineage is not in this work folder")
WEIGHT_KEYS = ("init_from", "weights")
"""The inputs that give a model weights which may have been trained on the user's own data."""


def learnt_beside(export: Path) -> Path:
    """Return where a tag lists what an export has learnt from, since it may travel without its lineage."""
    return export.with_name(f"{export.name}.{LEARNT}")


def makers(source: Meta, store: Store) -> list[Entry]:
    """Return the runs and models in the store that wrote a source's weights, known by their hashes."""
    hashes = set(source.inputs["data"].files.values())

    def wrote(entry: Entry) -> bool:
        meta, saved = entry.meta(), Run(entry).checkpoints()
        if meta and "weights" in meta.inputs:
            return False  # it only copied them
        if meta and meta.stage in _LEARNERS and hashes & {f.sha256 for f in meta.files.values()}:
            return True
        # A run that has gone on has dropped that checkpoint, but has learnt from the same items.
        is_inside = entry.fingerprint in Path(source.inputs["data"].path).parts
        return is_inside or any(h.startswith(each.digest) for each in saved for h in hashes)

    return list(filter(wrote, store.entries()))


class Learning:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, Learnt] = {}

    def of_learner(
        self, inputs: Mapping[str, InputFacts], after: str | None, data: TrainingData | None = None
    ) -> Learnt:
        """Return what the run or model with those inputs learns from, after the phase `after`.

        Without `data`, every item of the training split counts.
        """
        learnt = self._inherited(inputs, doubting=True)
        if after:
            learnt |= self.of_entry(self._store.entry(after))
        if "weights" not in inputs:  # given weights are not trained here
            index = next(self._indexes(inputs), None)
            learnt |= (
                _training_items(index, data)
                if index
                else Learnt.unknown("its dataset's index is gone")
            )
        return learnt

    def of_export(self, path: Path, fingerprint: object) -> Learnt:
        """Take a tag's own list, or follow the record beside an export, or else the fingerprint inside the file."""
        listed = files.read_json(learnt_beside(path))
        if listed:
            return Learnt.from_json(listed)
        try:
            meta = lineage.trace(path, self._store).meta
        except UserError:
            meta = None
        if meta is None or meta.summary.get("metadata", {}).get("fingerprint") != fingerprint:
            meta = self._store.entry(str(fingerprint)).meta()
        return self.of_exported(meta) if meta else _NO_LINEAGE

    def of_exports(self, exports: Iterable[Exported]) -> Learnt:
        """Return what any of the exports has learnt from, and warn where that is not wholly known."""
        learnt = Learnt()
        for exported in exports:
            own = self.of_export(exported.path, exported.about.get("fingerprint"))
            caution = own.caution()
            if caution:
                console.warn(f"{exported.path}: {caution}")
            learnt |= own
        return learnt

    def of_exported(self, export: Meta) -> Learnt:
        """Return what the model behind an export, or the run behind a snapshot, has learnt from."""
        run_id = export.settings.get("run")
        if run_id:
            found = (run.entry for run in runs(self._store) if run.id == run_id)
            return next(map(self.of_entry, found), _NO_LINEAGE)
        model = self._find(export.inputs["model"])
        return self.of_result(model) if model else _NO_LINEAGE

    def _find(self, read: InputFacts) -> Result | None:
        """Return an input as it is published, since that record names the newest inputs, or else as stored."""
        entry, published = self._store.entry(read.fingerprint), Path(read.path)
        places = (published.parent, Meta.read(published)), (entry.folder, entry.meta())
        for folder, meta in places:
            if meta and meta.fingerprint == read.fingerprint:
                return Result(folder, meta, self._store)
        return None

    def _inherited(self, inputs: Mapping[str, InputFacts], *, doubting: bool) -> Learnt:
        """With `doubting`, weights that trainmake did not make leave the answer incomplete."""
        learnt = Learnt()
        for key, read in inputs.items():
            result = self._find(read)
            if result is None:
                if key in ("model", *WEIGHT_KEYS) or key.startswith("teacher"):
                    learnt |= Learnt.unknown(f"the record of {read.path} is gone")
            elif key in WEIGHT_KEYS:
                learnt |= self._of_weights(result.meta, doubting=doubting)
            elif result.meta.stage not in ("source", "index"):
                learnt |= self.of_result(result)
        return learnt

    def _of_weights(self, source: Meta, *, doubting: bool) -> Learnt:
        found, learnt = makers(source, self._store), Learnt()
        # Identical weights have learnt the same, so the first complete answer serves.
        for entry in found:
            learnt = self.of_entry(entry)
            if not learnt.gaps:
                break
        if doubting and not found and "hub" not in source.settings:
            return Learnt.unknown(
                f"{Path(source.inputs['data'].path).name} was not trained in this store"
            )
        return learnt

    def of_result(self, result: Result) -> Learnt:
        meta = result.meta
        if meta.fingerprint not in self._known:
            self._known[meta.fingerprint] = Learnt()  # in case weights lead back to their user
            if meta.stage not in _LEARNERS:
                found = self._inherited(meta.inputs, doubting=False)
            elif LEARNT in meta.files and result.is_intact(LEARNT):
                found = Learnt.from_json(result.json(LEARNT))
            else:
                found = self.of_learner(meta.inputs, meta.after)
            self._known[meta.fingerprint] = found
        return self._known[meta.fingerprint]

    def of_entry(self, entry: Entry) -> Learnt:
        meta = entry.meta()
        if meta:
            return self.of_result(Result(entry.folder, meta, self._store))
        kept = files.read_json(entry.folder / LEARNT)
        if kept:
            return Learnt.from_json(kept)
        about = Run(entry).about()
        if about:
            inputs = {key: InputFacts(**read) for key, read in about["inputs"].items()}
            return self.of_learner(inputs, about["after"])
        return Learnt.unknown(f"run {Run(entry).id} is gone")

    def _indexes(self, inputs: Mapping[str, InputFacts]) -> Iterator[Result]:
        for result in filter(None, map(self._find, inputs.values())):
            if result.meta.stage == "index":
                yield result
            elif result.meta.stage != "source":
                yield from self._indexes(result.meta.inputs)


def _training_items(index: Result, data: TrainingData | None) -> Learnt:
    items = (item for item in index.lines("items.jsonl") if item["split"] == "train")
    if data and not data.unlabelled:
        items = (item for item in items if not item.keys().isdisjoint(data.targets))
    return Learnt.of(
        data.chosen(list(items), index.json("layout.json")) if data and data.chosen else items
    )
