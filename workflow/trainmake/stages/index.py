"""The index: a dataset's items, each with its content hash and split."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import listed_hash, value_hash
from trainmake.artifact.meta import InputFacts, Meta, Summary
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry, Store
from trainmake.datasets import demo
from trainmake.datasets.base import Dataset
from trainmake.datasets.files import DatasetFiles, EarlyRows
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import FileStage, Stage
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.tables.index import NORMAL, SPLITS, TAUGHT, Contents
from trainmake.targets.boxes import BoxTarget
from trainmake.targets.registry import has_any_target, summarise
from trainmake.tasks.registry import TASKS, task_named
from trainmake.userfiles import listing, recorded
from trainmake.userfiles.listing import Listing, Stat

if TYPE_CHECKING:
    from trainmake.stages.images import Images
    from trainmake.tasks.base import PhotoTask

_TRIAL_ITEMS = {"train": 12, "val": 4, "test": 2}


def datasets_of(graph: Graph, family: type[Dataset] = Dataset) -> str:
    """Return a regular expression for the names of the datasets that are instances of `family`."""
    return one_of(name for name, each in graph.config.datasets.items() if isinstance(each, family))


def contents_of(result: Result) -> Contents:
    """Return the items and the layout of a finished index."""
    return Contents(list(result.lines("items.jsonl")), result.json("layout.json"))


def _photo_tasks() -> dict[str | None, type[PhotoTask]]:
    return {name: cast(Any, task_named(name)) for name, task in TASKS.items() if task.on_photos}


class Index(FileStage):
    kind = "index"
    pattern = PathPattern("index/{dataset}/meta.json")
    version = 2
    content = ("items.jsonl", "layout.json", recorded.LIST)
    usually = "a minute for each 100,000 files"

    contents: Contents
    """What the reader found, once this job has examined the files."""
    hidden: int
    """How many hidden files and folders the scan skipped."""
    hashes: dict[str, str]
    """The SHA-256 of each file that the reader used, by its name."""
    _summary: Summary

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, dataset=name)
        self.name = name
        self.dataset = dataset = graph.config.datasets[name]
        self.settings = dataset.index_settings()
        self._key = f"datasets.{name}"
        self._graph, self._results = graph, graph.results
        config = graph.config
        self._models = {
            key: each for key, each in config.models.items() if each.dataset(config) == name
        }
        self.tasks = {key: model.task_name(config) for key, model in self._models.items()}
        """The task of each model that learns from the dataset."""
        wanted = {key for task in self.tasks.values() for key in TASKS[task].targets}
        self.wanted = sorted(wanted.union(*(each.also_wanted() for each in self._models.values())))
        self._taught = {key for key, each in self._models.items() if not each.needs_labels(config)}
        place = dataset.only("kind", "path", *dataset.file_keys)
        key = value_hash(["listing", name, place])
        self.last_listing = graph.results.root / ".listings" / f"{key}.json"
        """The files that the index was last built from. The list is kept outside the shareable store."""
        self._watch = None if dataset.path is None else graph.plan.watch(self._key, self._scan)
        self.problem = self._watch.problem if self._watch else None
        if self._watch:
            self.watches = f"{self._watch.digest} {dataset.path} {self.wanted}"
        else:
            self.watches = demo.folder(dataset, graph.results).name + f" {self.wanted}"

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"dataset": datasets_of(graph)}

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        return [graph.job(cls, name) for name in graph.config.datasets]

    def root(self) -> Path:
        """Return the dataset's folder, first drawing the demo data if need be."""
        if self.dataset.path is None:
            return demo.ensure(self.dataset, self._results)
        return listing.require(self.dataset.path, f"{self._key}.path")

    def _scan(self) -> Listing:
        if (
            self.dataset.freeze
            and self.dataset.path
            and (frozen := files.read_json(self.last_listing))
        ):
            return Listing.from_json(frozen)
        root = self.root()
        return listing.scan(root, self.dataset.scanned(root), without=self._results.root)

    def files_then_and_now(self) -> tuple[list[Stat], list[Stat]] | None:
        """Return the files that the index was last built from and those there now, if both are known."""
        saved = files.read_json(self.last_listing)
        return (saved["files"], self._watch.listing().files) if saved and self._watch else None

    def is_at_hand(self, store: Store) -> bool:
        if self._watch:
            return self._watch.problem is None
        return demo.folder(self.dataset, self._results).exists()

    @functools.cached_property
    def has_empty_test(self) -> bool:
        """Whether the settings allow a test split, and it is certain to be empty."""
        if not self.dataset.has_test():
            return False
        # The answer may turn from no to yes while a run builds the index, but never from yes to no.
        known = self.known(self._results.store)
        if known and known.summary.get("n_test") == 0:
            return True
        found = self._watch.listing().files if self._watch and not self._watch.problem else ()
        return not self.dataset.may_name_a_test_split(name for name, *_ in found)

    def require_split(self, split: str) -> None:
        if split not in self.dataset.split_names():
            raise UserError(f"{self._key} has no {split} split. Set `test_fraction` to make one.")

    def why_unusable(self, result: Result, task_name: str | None) -> str | None:
        """Return why a model of that task on photos cannot use the dataset, or None if it can."""
        return result.meta.summary[f"no_{_photo_tasks()[task_name].noun}"]

    def why_unusable_as_examined(self, task_name: str | None) -> str | None:
        """Return the same for any task, from the files that this job has examined."""
        task = _photo_tasks().get(task_name)
        return task.why_unusable(self.contents) if task else None

    def require_targets(self, result: Result, model: str) -> list[str]:
        """Raise if the model cannot be trained and evaluated on this dataset, or else return advice."""
        task = _photo_tasks().get(self.tasks[model])
        if task is None:
            return []
        layout = result.json("layout.json")
        advice, is_taught = task.advice(layout), model in self._taught
        if is_taught:
            doubts = result.meta.summary["doubts"]
            reason = doubts.get(BoxTarget.key) or doubts.get(task.target.key)
        else:
            reason = self.why_unusable(result, self.tasks[model])
        if reason:
            raise UserError(
                f"{self._key} cannot serve models.{model}: {' '.join([reason, *advice])}"
            )
        if not is_taught:  # its classes are its teacher's
            self._models[model].check_against(layout)
        return advice

    def open_files(self, worker: Worker) -> DatasetFiles:
        found = self._watch.listing() if self._watch else self._scan()
        root = listing.user_path(self.dataset.path) if self.dataset.path else self.root()
        return DatasetFiles(self._key, root, found, worker.store, worker.threads)

    def _early_rows(self, worker: Worker, count: int) -> EarlyRows | None:
        """Return the image cache of the dataset's first model that has one."""
        needs = (model.needs(self._graph.config).get("data") for model in self._models.values())
        need = next((each for each in needs if each and each.stage == "images"), None)
        if need is None:
            return None
        cache = cast("Images", self._graph.needs({"data": need}, self._key)["data"])
        return cache.early_rows(worker, count)

    def examine(self, worker: Worker) -> Meta:
        read = self.open_files(worker)
        if worker.publishes:
            read.early_rows = functools.partial(self._early_rows, worker)
        found, root = read.listing, read.root
        self.contents = self.dataset.index(read, self.wanted)
        self.hashes = read.hashed
        if worker.publishes:
            files.write(self.last_listing, json.dumps(vars(found)).encode())
        self.hidden = found.hidden
        ignored = found.hidden + sum(map(len, self.contents.ignored.values()))
        contents = self.contents
        self._summary = {
            **summarise(contents),
            **{f"no_{task.noun}": task.why_unusable(contents) for task in _photo_tasks().values()},
            "doubts": {key: contents.doubt_about(key) for key in self.wanted},
            "n_ignored": ignored,
            "reading": contents.reading,
            "demo": self.dataset.path is None,
        }
        doubts = list(map(bool, (contents.doubt, contents.box_doubt, contents.mask_doubt)))
        hashed = listed_hash((name, self.hashes[name]) for name in sorted(self.hashes))
        digest = value_hash([hashed, listed_hash(contents.items), contents.layout, doubts])
        data = InputFacts(
            path=self.dataset.path or str(root), fingerprint=digest, files={"*": digest}
        )
        return Meta.begin(self.kind, self.version, self.settings, {"data": data})

    def record(self, worker: Worker, wanted: Meta) -> Meta:
        """Bring a stored index's summary up to date, since its messages are in no fingerprint."""
        entry = worker.store.entry(wanted.fingerprint)
        with entry.lock(self.target):
            stored = entry.meta()
            if stored and stored.summary != self._summary:
                stored.summary = self._summary
                stored.write(entry.folder / "meta.json")
        return super().record(worker, wanted)

    def build(self, worker: Worker, entry: Entry) -> Summary:
        files.write_lines(entry.folder / "items.jsonl", self.contents.items)
        files.write_json(entry.folder / "layout.json", self.contents.layout)
        recorded.write_list(entry, self.hashes)
        unusable = self.contents.unusable_boxes
        if unusable:
            lines = "".join(f"{console.printable(line)}\n" for line in unusable)
            files.write(entry.folder / "unusable_boxes.txt", lines.encode())
        return self._summary

    def run(self, worker: Worker) -> None:
        self.describe(self.identify(worker))

    def describe(self, meta: Meta) -> None:
        """Tell the user what was found."""
        counts = meta.summary
        kinds = (*SPLITS, "classes", "groups", "duplicates")
        words = {f"n_{kind}": kind for kind in kinds} | {"n_ignored": "other files ignored"}
        parts = ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts.get(key))
        drawn = "drawn demo " if counts["demo"] else ""
        console.say(f"{self.name}: {counts['n_items']} {drawn}items ({parts})")
        for note in self.contents.notes:
            console.say(f"{self.name}: {note}")
        for warning in counts["warnings"]:
            console.warn(f"{self.name}: {warning}")

    def rehearse(self, trial: Trial) -> None:
        """Publish a few of the real index's items."""
        from trainmake.drawing.sheets import spread

        real, chosen = trial.indexes[self.name], []
        for split, count in _TRIAL_ITEMS.items():
            items = [i for i in real.lines("items.jsonl") if i["split"] == split and i["sha256"]]
            if {NORMAL, TAUGHT}.isdisjoint(self.wanted):
                items = [item for item in items if has_any_target(item)] or items
            chosen += [items[place] for place in spread(len(items), count)]

        def write(entry: Entry) -> Summary:
            files.write_lines(entry.folder / "items.jsonl", chosen)
            files.write_lines(entry.folder / recorded.LIST, real.lines(recorded.LIST))
            files.copy(real.file("layout.json"), entry.folder / "layout.json")
            return real.meta.summary

        self.produce(trial.worker, real.meta, write)

    def estimate(self, trial: Trial, rehearsed: Meta) -> Cost:
        return Cost(seconds=0, bytes=0)  # `check` has already built the real index
