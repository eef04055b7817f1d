"""The index: a dataset's items, each with its content hash and split."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from trainmake import console, older_releases
from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import InputFacts, Meta, Summary
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry, Store
from trainmake.datasets import demo
from trainmake.datasets.base import Dataset
from trainmake.datasets.files import DatasetFiles
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import FileStage, Stage
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.tables.index import SPLITS, TARGETS, Contents
from trainmake.tasks.registry import TASKS, task_named
from trainmake.userfiles import listing, recorded
from trainmake.userfiles.listing import Listing, Stat

if TYPE_CHECKING:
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
    reading = 2
    content = ("items.jsonl", "layout.json", recorded.LIST)

    contents: Contents
    """What the reader found, once this job has examined the files."""
    hidden: int
    """How many hidden files and folders the scan skipped."""
    _hashes: dict[str, str]
    _summary: Summary
    _objections: dict[str, str | None]

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, dataset=name)
        self.name = name
        self.dataset = dataset = graph.config.datasets[name]
        self.settings = dataset.index_settings()
        self._key = f"datasets.{name}"
        self._results = graph.results
        config = graph.config
        models = (each for each in config.models.items() if each[1].dataset(config) == name)
        self.tasks = {key: model.task_name(config) for key, model in models}
        """The task of each model that learns from the dataset."""
        place = dataset.only("kind", "path", *dataset.file_keys)
        self._old_pin = graph.results.store.pin("listing", name, place)
        self._last_listing = graph.results.root / ".listings" / self._old_pin.path.name
        self._watch = None if dataset.path is None else graph.plan.watch(self._key, self._scan)
        self.problem = self._watch.problem if self._watch else None
        if self._watch:
            self.watches = f"{self._watch.digest} {dataset.path}"
        else:
            self.watches = demo.folder(dataset, graph.results).name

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
        if self.dataset.freeze and self.dataset.path and (frozen := self._frozen_listing()):
            return Listing.from_json(frozen)
        root = self.root()
        return listing.scan(root, self.dataset.scanned(root), without=self._results.root)

    def _frozen_listing(self) -> Any:
        """Return the listing that the index was last built from. It is kept outside the shareable store."""
        if self._last_listing.exists():
            return files.read_json(self._last_listing)
        return older_releases.frozen_listing(self._old_pin, is_published=self.path.is_dir())

    def files_then_and_now(self) -> tuple[list[Stat], list[Stat]] | None:
        """Return the files that the index was last built from and those there now, if both are known."""
        saved = files.read_json(self._last_listing)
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
        if (known := self.known(self._results.store)) and known.summary.get("n_test") == 0:
            return True
        found = self._watch.listing().files if self._watch and not self._watch.problem else ()
        return not self.dataset.may_name_a_test_split(name for name, *_ in found)

    def require_split(self, split: str) -> None:
        if split not in self.dataset.split_names():
            raise UserError(f"{self._key} has no {split} split. Set `test_fraction` to make one.")

    def objection(self, result: Result, task_name: str | None) -> str | None:
        """Return why a model of that task on photos cannot use the dataset, or None if it can."""
        task, summary = _photo_tasks()[task_name], result.meta.summary
        # An index from before the task existed has no verdict on it in its summary.
        key = f"no_{task.noun}"
        return summary[key] if key in summary else task.objection(contents_of(result))

    def require_targets(self, result: Result, model: str) -> list[str]:
        """Raise if the model cannot be trained and evaluated on this dataset, or else return advice."""
        if (task := _photo_tasks().get(self.tasks[model])) is None:
            return []
        advice = task.advice(result.json("layout.json"))
        if reason := self.objection(result, self.tasks[model]):
            raise UserError(
                f"{self._key} cannot serve models.{model}: {' '.join([reason, *advice])}"
            )
        return advice

    def may_be_misread(self, older: Meta) -> bool:
        if self.dataset.freeze or not self._watch or self._watch.problem:
            return False
        found = self._watch.listing()
        return older_releases.may_have_misread(older, found, self.tasks.values())

    def examine(self, worker: Worker) -> Meta:
        found = self._watch.listing() if self._watch else self._scan()
        root = listing.user_path(self.dataset.path) if self.dataset.path else self.root()
        read = DatasetFiles(self._key, root, found, worker.store, worker.threads)
        self.contents = self.dataset.index(read)
        self._hashes = read.hashed
        if worker.publishes:
            files.write(self._last_listing, json.dumps(vars(found)).encode())
        self.hidden = found.hidden
        ignored = found.hidden + sum(map(len, self.contents.ignored.values()))
        self._objections = {
            f"no_{t.noun}": t.objection(self.contents) for t in _photo_tasks().values()
        }
        self._summary = self.contents.summary() | self._objections | {"n_ignored": ignored}
        content = [self._hashes, [item["id"] for item in self.contents.items], ignored]
        wanted = self._begin(root, content)
        # If an earlier release read the same files differently, use another fingerprint.
        if not self._agrees(worker.store.entry(wanted.fingerprint)):
            return self._begin(
                root, [content, self.contents.items, self.contents.layout, self._summary]
            )
        return wanted

    def _begin(self, root: Path, content: object) -> Meta:
        digest = value_hash(content)
        data = InputFacts(
            path=self.dataset.path or str(root), fingerprint=digest, files={"*": digest}
        )
        return Meta.begin(self.kind, self.version, self.settings, {"data": data})

    def _agrees(self, entry: Entry) -> bool:
        """Whether the store entry is yet to be built, or matches what the reader has just found."""
        if (meta := entry.intact()) is None:
            return True
        verdicts = {"warnings": self._summary["warnings"], **self._objections}
        items = itertools.zip_longest(
            files.read_lines(entry.folder / "items.jsonl"), self.contents.items
        )
        return (
            all(meta.summary.get(key, ours) == ours for key, ours in verdicts.items())
            and files.read_json(entry.folder / "layout.json")
            == json.loads(json.dumps(self.contents.layout))
            and all(theirs == ours for theirs, ours in items)
        )

    def build(self, worker: Worker, entry: Entry) -> Summary:
        files.write_lines(entry.folder / "items.jsonl", self.contents.items)
        files.write_json(entry.folder / "layout.json", self.contents.layout)
        recorded.write_list(entry, self._hashes)
        if unusable := self.contents.unusable_boxes:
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
            items = [item for item in items if item.keys() & TARGETS] or items
            chosen += [items[place] for place in spread(len(items), count)]

        def write(entry: Entry) -> Summary:
            files.write_lines(entry.folder / "items.jsonl", chosen)
            for name in ("layout.json", recorded.LIST):
                files.copy(real.file(name), entry.folder / name)
            return real.meta.summary

        self.produce(trial.worker, real.meta, write)

    def estimate(self, trial: Trial, rehearsed: Meta) -> Cost:
        return Cost(seconds=0, bytes=0)  # `check` has already built the real index
