"""A stage: a job whose result has a fingerprint, is built in the store and is then published."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import Meta
from trainmake.artifact.store import Entry, Store
from trainmake.pipeline.job import Job

if TYPE_CHECKING:
    from trainmake.pipeline.graph import Graph
    from trainmake.pipeline.state import State
    from trainmake.pipeline.supply import Supply
    from trainmake.pipeline.trial import Trial
    from trainmake.pipeline.worker import Worker

Summary = dict[str, Any]
"""The `summary` of a meta.json."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes: float


class Stage(Job):
    """Only its constructor sees the config. Whatever it takes from there that can change its bytes
    must go into `settings` or `inputs`, from which its fingerprint is made.

    Its pattern ends in `/meta.json` for a folder, or in `.meta.json` for a single file.
    """

    kind: ClassVar[str]
    """Its name in meta.json, and in a recipe's `Need`."""
    version: ClassVar[int] = 1
    """Snakemake cannot see an edit to the package, so a change to its bytes must raise this."""
    content: tuple[str, ...] = ()
    """The files that later stages read. Their hashes go into those stages' fingerprints."""

    def __init__(self, graph: Graph, **wildcards: object) -> None:
        super().__init__(graph, **wildcards)
        self.target = self.pattern.format(**wildcards)[: -len(".meta.json")]
        """Its folder or file inside results/."""
        self.path: Path = graph.results.root / self.target
        self.settings: dict[str, Any] = {}
        self.inputs: dict[str, Stage] = {}
        self.after: Stage | None = None
        """The training phase that it continues from."""

    # Its place in the graph

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        """Those of its kind that the config asks for, whether or not another stage needs them."""
        return ()

    @classmethod
    def optional(cls, graph: Graph) -> Iterable[Stage]:
        """Those that are built only as a named target, and that `gc` keeps all the same."""
        return ()

    @classmethod
    def reserved(cls, graph: Graph) -> Iterable[str]:
        """The files in its folder that a user might name as weights, and that its rule replaces."""
        return ()

    @classmethod
    def needed(
        cls, graph: Graph, key: str, place: str, *arguments: Hashable
    ) -> Mapping[str, Stage]:
        """The inputs that a recipe gets for its need `key`, which is at `place` in the config."""
        return {key: graph.job(cls, *arguments)}

    @property
    def parents(self) -> list[Stage]:
        return [*self.inputs.values(), *([self.after] if self.after else [])]

    @property
    def upstream(self) -> list[Stage]:
        """The stages that must be published before its fingerprint can be known."""
        earlier = self.after.upstream if self.after else []
        return list(dict.fromkeys([*self.inputs.values(), *earlier]))

    @property
    def first_phase(self) -> Stage:
        """The start of the chain of `after`, which chooses the hardware for all of it."""
        return self.after.first_phase if self.after else self

    def lineage(self) -> Iterator[Stage]:
        """Its ancestors, each once and before those that need it, and then itself."""
        seen: set[Stage] = set()

        def visit(stage: Stage) -> Iterator[Stage]:
            if stage not in seen:
                seen.add(stage)
                for parent in stage.parents:
                    yield from visit(parent)
                yield stage

        return visit(self)

    def before(self, graph: Graph) -> Sequence[Job]:
        return self.upstream

    # Building

    def published(self) -> Meta | None:
        return Meta.read(self.output)

    def is_fresh(self, state: State) -> bool:
        return state.current(self) is not None

    def run(self, worker: Worker) -> None:
        worker.produce(self, worker.wanted(self), lambda entry: self.build(worker, entry))

    @abstractmethod
    def build(self, worker: Worker, entry: Entry) -> Summary:
        """Write its files into `entry.folder`, and return its summary."""

    def fetch(self, supply: Supply, entry: Entry) -> bool:
        """Take what the remote has of it, if anything. The caller holds the entry's lock."""
        return supply.entry(entry, str(self.path)) is not None

    # What other commands ask

    def rehearse(self, trial: Trial) -> None:
        """Build and publish it on the small sample that `trainmake check` uses."""
        self.run(trial.worker)

    def estimate(self, trial: Trial, rehearsed: Meta) -> Cost:
        """What it would cost on the whole dataset."""
        sizes = (file.bytes for name, file in rehearsed.files.items() if not name.endswith(".png"))
        return Cost(seconds=1, bytes=sum(sizes))

    def box(self) -> tuple[str, str]:
        """Its label and name in the report's diagram. Stages that agree in both share a box."""
        return self.kind, self.target.split("/")[1]

    def borrowed(self, store: Store) -> Iterable[Entry]:
        """Entries outside its lineage that it reads, which `gc` must keep."""
        return ()


class FileStage(Stage):
    """A stage that reads the user's own files, so that only hashing them tells its fingerprint."""

    watches: str
    """A digest of those files' names, sizes and times."""

    @property
    def stamp(self) -> str:
        """Changes whenever the fingerprint might, and is known without opening any of the files."""
        return value_hash([self.kind, self.version, self.target, self.settings, self.watches, []])

    @abstractmethod
    def examine(self, worker: Worker) -> Meta:
        """Hash the files, and return the meta.json up to its fingerprint. `build` follows this."""

    @abstractmethod
    def is_at_hand(self, store: Store) -> bool:
        """Whether its files are here, so that `examine` would draw and download nothing."""

    def run(self, worker: Worker) -> None:
        self.identify(worker)

    def fetch(self, supply: Supply, entry: Entry) -> bool:
        return False  # `examine` has done nearly all of its work

    def identify(self, worker: Worker) -> Meta:
        """Build it, and remember which fingerprint the files had with these names and times."""
        wanted = self.examine(worker)
        meta = worker.produce(self, wanted, lambda entry: self.build(worker, entry), self.stamp)
        worker.store.pin("source", self.stamp).set(meta.fingerprint)
        return meta

    def may_be_misread(self) -> bool:
        """Whether the files must be examined again, if the first release made its result."""
        return False

    def known(self, store: Store) -> Meta | None:
        """Its meta.json, if the files have been hashed since they last changed."""
        published = self.published()
        if published and published.stamp == self.stamp:
            return published
        if (fingerprint := store.pin("source", self.stamp).get()) is None:
            return None
        if published and published.stamp is None and published.fingerprint == fingerprint:
            return None if self.may_be_misread() else published  # the first release wrote no stamp
        return store.entry(fingerprint).meta()
