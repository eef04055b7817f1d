"""A stage: a job whose result has a fingerprint, is built in the store and is then published."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from trainmake import console
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.publish import publish
from trainmake.artifact.store import Entry, Store
from trainmake.pipeline.definition import Definition, FileDefinition
from trainmake.pipeline.fetcher import Fetcher
from trainmake.pipeline.job import Job
from trainmake.pipeline.judge import Judge
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker

if TYPE_CHECKING:
    from trainmake.pipeline.graph import Graph


class Stage(Job, Definition["Stage"]):
    """A stage's constructor alone sees the config. Any value from the config that can change the
    result's bytes must go into `settings` or `inputs`, from which the fingerprint is made.

    The pattern ends in `/meta.json` for a folder, or in `.meta.json` for a single file.
    """

    is_shared: ClassVar[bool] = True
    """Whether the result goes through a remote. One that is quickly made from its inputs does not."""

    def __init__(self, graph: Graph, **wildcards: object) -> None:
        super().__init__(graph, **wildcards)
        self.target = self.pattern.format(**wildcards)[: -len(".meta.json")]
        self.path = graph.results.root / self.target
        self.settings = {}
        self.inputs = {}

    # The stage's place in the graph

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        """Return the stages of this kind that the config asks for, whether or not another needs them."""
        return ()

    @classmethod
    def optional(cls, graph: Graph) -> Iterable[Stage]:
        """Return the stages that are built only as named targets, but that `gc` still keeps."""
        return ()

    @classmethod
    def reserved(cls, graph: Graph) -> Iterable[str]:
        """Return the result files that the rule replaces, which a user may not name as weights."""
        return ()

    @classmethod
    def needed(
        cls, graph: Graph, key: str, place: str, *arguments: Hashable
    ) -> Mapping[str, Stage]:
        """Return the inputs that a recipe gets for its need `key`, which is at `place` in the config."""
        return {key: graph.job(cls, *arguments)}

    def before(self, graph: Graph) -> Sequence[Job]:
        return self.upstream

    # Building

    def is_fresh(self, judge: Judge) -> bool:
        return judge.current(self) is not None

    def run(self, worker: Worker) -> None:
        self.produce(worker, worker.wanted(self))

    @abstractmethod
    def build(self, worker: Worker, entry: Entry) -> Summary:
        """Write the result's files into `entry.folder`, and return its summary."""

    def required_files(self) -> Sequence[str]:
        """Return the files without which a record on the remote cannot be this result's."""
        return self.content

    def derived_files(self) -> Sequence[str]:
        """Return the files that other stages write into the result's folder. None may outlive it."""
        return ()

    def fetch(self, fetcher: Fetcher, entry: Entry) -> bool:
        """Fetch whatever the remote has of the result. The caller holds the entry's lock."""
        return self.is_shared and bool(fetcher.entry(entry, str(self.path), self.required_files()))

    def produce(
        self,
        worker: Worker,
        wanted: Meta,
        build: Callable[[Entry], Summary] | None = None,
        stamp: str | None = None,
    ) -> Meta:
        """Publish the result, first fetching or building it unless the store has an intact copy."""
        entry = worker.store.entry(wanted.fingerprint)
        with entry.lock(self.target):
            meta = entry.intact_or_reopened()
            if meta:
                console.detail(f"{self.path}: already in the store")
            elif self.fetch(worker.fetcher, entry):
                meta = entry.meta()
            if meta is None:
                entry.folder.mkdir(parents=True, exist_ok=True)
                summary = build(entry) if build else self.build(worker, entry)
                meta = worker.finish(self, wanted, summary)
            # The same content may first have been made under other names.
            meta = meta.model_copy(update={"inputs": wanted.inputs, "stamp": stamp})
            if worker.publishes:
                publish(entry, meta, self.output, self.derived_files())
        return meta

    # Hooks for `check`, `gc` and the report

    def rehearse(self, trial: Trial) -> None:
        """Build and publish the result on the small sample that `trainmake check` uses."""
        self.run(trial.worker)

    def estimate(self, trial: Trial, rehearsed: Meta) -> Cost:
        """Estimate the stage's cost on the whole dataset, from its rehearsal on the sample."""
        sizes = (file.bytes for name, file in rehearsed.files.items() if not name.endswith(".png"))
        packs = trial.worker.store.entry(rehearsed.fingerprint).packs()
        return Cost(seconds=1, bytes=sum(sizes) + sum(packs.values()))

    def box(self) -> tuple[str, str]:
        """Return a label and a name for the report's diagram. Stages that agree in both share a box."""
        return self.kind, str(next(iter(self.wildcards.values())))

    def also_kept(self, store: Store) -> Iterable[Entry]:
        """Return the store entries outside the lineage that the stage reads, which `gc` must keep."""
        return ()


class FileStage(Stage, FileDefinition[Stage]):
    """A stage that reads the user's own files."""

    @abstractmethod
    def examine(self, worker: Worker) -> Meta:
        """Hash the files, and return the record with its fingerprint. This is called before `build`."""

    @abstractmethod
    def is_at_hand(self, store: Store) -> bool:
        """Whether the files are on disk, so that `examine` would generate and download nothing."""

    def missing_input(self) -> str | None:
        return self.problem

    def run(self, worker: Worker) -> None:
        self.identify(worker)

    def fetch(self, fetcher: Fetcher, entry: Entry) -> bool:
        return False  # `examine` has already done nearly all of the work

    def identify(self, worker: Worker) -> Meta:
        """Examine the files and record the result, so that they need no hashing until they change."""
        return self.record(worker, self.examine(worker))

    def record(self, worker: Worker, wanted: Meta) -> Meta:
        """Build the result that `examine` found, and save its fingerprint under `stamp`."""
        meta = self.produce(worker, wanted, stamp=self.stamp)
        worker.store.pin("source", self.stamp).set(meta.fingerprint)
        return meta
