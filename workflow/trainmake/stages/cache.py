"""What the stages that are built on the row cache share, and the shards that divide their work."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self, cast

from trainmake.artifact import files, locks
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.packs import ARRAYS
from trainmake.artifact.store import Entry
from trainmake.cache import digests
from trainmake.cache.builder import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.judge import Judge
from trainmake.pipeline.part import Part
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index


class CacheStage(Stage):
    """A stage with one row for each of a dataset's items."""

    version = 2
    content = (ARRAYS, "rows.jsonl", "layout.json")
    is_sequence: ClassVar[bool] = False
    """Whether the rows' order is part of the data. Photos are only in the order of their names."""
    index: Index
    """The index of the dataset that the rows come from."""
    array_names: tuple[str, ...] = ()
    """The arrays that the cache may have. Each is written as a `.npy` file when it is a target."""
    split: str | None = None
    """The one split that the cache covers, if it does not cover all."""

    @classmethod
    def all_array_names(cls, graph: Graph) -> Iterable[str]:
        """Return the arrays that any of the config's caches of this kind may have."""
        return cls.array_names

    @abstractmethod
    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        """Describe the cache's rows, and how to compute them."""

    def resolved_settings(self, worker: Worker) -> dict[str, Any]:
        """Return the settings with any choice that a job has pinned, such as the precision."""
        return worker.wanted(self).settings

    def family(self, worker: Worker, *more: object) -> str:
        """Return a hash of what rows depend on besides their own content: the settings, and `more`."""
        settings = self.resolved_settings(worker) | {"split": None}
        return value_hash([self.kind, self.version, settings, *more])

    def derived_files(self) -> Sequence[str]:
        return [f"{name}.npy" for name in self.array_names]

    def build(self, worker: Worker, entry: Entry) -> Summary:
        return self.build_from(self.rows(worker, entry), worker, entry)

    def build_from(self, spec: RowSpec, worker: Worker, entry: Entry) -> Summary:
        """Write the rows, their digests and a copy of the dataset's layout.json. Return the row counts."""
        counts, rows = RowCache(entry, spec).build()
        files.copy(worker.result(self.index).file("layout.json"), entry.folder / "layout.json")
        digests.write(entry.folder, self.learnable(worker, rows))
        if not self.is_sequence:
            digests.write_row_hashes(entry.folder, (digest for _, digest in rows))
        return counts

    def learnable(self, worker: Worker, rows: digests.HashedRows) -> dict[str, object]:
        """Return the content of each of the cache's digests, by its file's name."""
        layout = worker.result(self.index).json("layout.json")
        return digests.of_rows(rows, layout, is_sequence=self.is_sequence)

    def make_readable(self, worker: Worker) -> None:
        """Compute the packs again if the store was deleted. Publishing them would rerun every later job."""
        result = worker.result(self)
        if not result.lacks_packs:
            return
        own = worker.aside()
        found, lost = self.produce(own, own.wanted(self)), result.meta
        if (found.fingerprint, found.files[ARRAYS]) != (lost.fingerprint, lost.files[ARRAYS]):
            raise UserError(
                f"the store has lost the rows of {self.path}, and this machine computes other values. "
                "Restore the store, or remove that folder to build it and its models again."
            )

    def estimate(self, trial: Trial, rehearsed: Meta) -> Cost:
        rows = trial.count(self.index.name, self.split or "items")
        tried = max(rehearsed.summary["n_rows"], 1)
        row = Cost(
            rehearsed.run["seconds"] / tried, super().estimate(trial, rehearsed).bytes / tried
        )
        return Cost(self.seconds(trial, rehearsed, rows, row), rows * row.bytes)

    def seconds(self, trial: Trial, rehearsed: Meta, rows: int, row: Cost) -> float:
        """Estimate the time for `rows` rows. `row` is the rehearsal's mean cost, start-up included."""
        return rows * row.seconds


class ShardedCache(CacheStage):
    """A cache whose rows several jobs may share out."""

    runs_a_network: ClassVar[bool] = False
    shard_kind: ClassVar[type["Shard"]]
    shards: int

    def divide(self, graph: Graph, shards: int) -> None:
        """Take the number of shards. The constructor calls this last."""
        self._graph = graph
        self.shards = shards
        self.uses_gpu = self.runs_a_network and shards == 1  # with shards, it only lists their rows

    def before(self, graph: Graph) -> Sequence[Job]:
        numbers = range(self.shards) if self.shards > 1 else ()
        return [*self.upstream, *(graph.job(self.shard_kind, self, number) for number in numbers)]


class SplitCache(ShardedCache):
    """A cache that runs a network over one split."""

    minutes = 240
    slow_imports = ("torch",)
    runs_a_network = True

    @classmethod
    def needed(
        cls, graph: Graph, key: str, place: str, *arguments: Hashable
    ) -> Mapping[str, Stage]:
        """Give a recipe the split that its need names, or else every split, as `<key>_train` and so on."""
        if len(arguments) > 1:
            return super().needed(graph, key, place, *arguments)
        return {f"{key}_{each.split}": each for each in cls.splits(graph, *arguments)}

    @classmethod
    def splits(cls, graph: Graph, *arguments: Hashable) -> list[Self]:
        """Return the cache of each split that the dataset can have."""
        names = graph.job(cls, *arguments, "train").index.dataset.split_names()
        return [graph.job(cls, *arguments, split) for split in names]

    def _beside(self, split: str) -> Self:
        return self._graph.job(type(self), next(iter(self.wildcards.values())), split)

    def siblings(self) -> list[Self]:
        """Return the cache of each of the dataset's splits, this one included."""
        return list(map(self._beside, self.index.dataset.split_names()))

    def _rider(self) -> Self | None:
        """Return the cache of an empty test split, which the val split's job writes in passing."""
        is_val = self.split == "val"
        return self._beside("test") if is_val and self.index.has_empty_test else None

    @property
    def is_known_empty(self) -> bool:
        return self.split == "test" and self.index.has_empty_test

    def done_by(self, graph: Graph) -> Job:
        return self._beside("val") if self.is_known_empty else self

    def is_fresh(self, judge: Judge) -> bool:
        rider = self._rider()
        return super().is_fresh(judge) and (rider is None or rider.is_fresh(judge))

    def run(self, worker: Worker) -> None:
        super().run(worker)
        rider = self._rider()
        if rider:
            rider.perform(worker)


class Shard(Part):
    """A job for one share of a cache's blocks. Its wildcards are the cache's, then `shard` and `shards`."""

    cache_kind: ClassVar[type[ShardedCache]]
    stage: ShardedCache

    def __init_subclass__(cls) -> None:
        cls.cache_kind.shard_kind = cls
        cls.minutes, cls.slow_imports = cls.cache_kind.minutes, cls.cache_kind.slow_imports
        cls.uses_gpu = cls.cache_kind.runs_a_network

    def __init__(self, graph: Graph, stage: ShardedCache, number: int) -> None:
        super().__init__(graph, **stage.wildcards, shard=number, shards=stage.shards)
        self.stage = self.whole = stage
        self.number = number
        self.mem_mb = stage.mem_mb

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return graph.choices(cls.cache_kind) | {"shard": r"\d+", "shards": r"\d+"}

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        *others, (_, number), (_, count) = wildcards.items()
        stage = cast(ShardedCache, cls.cache_kind.at(graph, dict(others)))
        if not int(number) < int(count) == stage.shards:
            raise UserError(
                f"{stage.path} has {stage.shards} shards, from 0, and none is {number}-of-{count}."
            )
        return graph.job(cls, stage, int(number))

    def before(self, graph: Graph) -> Sequence[Job]:
        return self.stage.upstream

    def work(self, worker: Worker) -> dict[str, Any]:
        entry = worker.store.entry(worker.wanted(self.stage).fingerprint)
        with entry.lock(self.stage.target):
            # Skip the fetch if another shard is running, since that one has already tried it.
            if entry.meta() is None and not any(map(locks.is_held, entry.shard_locks())):
                self.stage.fetch(worker.fetcher, entry)
        with entry.lock_shard(self.number, self.stage.target):
            if entry.meta() is None:
                RowCache(entry, self.stage.rows(worker, entry)).fill(self.number, self.stage.shards)
        return {"fingerprint": entry.fingerprint, "shard": self.number}

    def is_stored(self, entry: Entry) -> bool:
        return entry.folder.exists()
