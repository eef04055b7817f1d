"""The `.npy` file of a cache that is kept in packs, for scripts and rules that ask for it."""

from collections.abc import Mapping
from typing import ClassVar, cast

from trainmake.artifact import files
from trainmake.artifact.meta import Summary
from trainmake.artifact.store import Entry
from trainmake.cache import arrays
from trainmake.cache.reading import open_array
from trainmake.pipeline.fetcher import Fetcher
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import GrowingCache
from trainmake.stages.features.stage import Features
from trainmake.stages.images import Images
from trainmake.stages.teacher.stage import Teacher

_STEP_BYTES = 16 << 20


class Joined(Stage):
    """A subclass for each kind of cache. Its wildcards are the cache's."""

    kind = "joined"
    cache_kind: ClassVar[type[GrowingCache]]
    takes_turn = False

    def __init_subclass__(cls) -> None:
        folder = cls.cache_kind.pattern.text.removesuffix("meta.json")
        cls.pattern = PathPattern(f"{folder}{cls.cache_kind.array}.npy.meta.json")

    def __init__(self, graph: Graph, cache: GrowingCache) -> None:
        super().__init__(graph, **cache.wildcards)
        self.inputs["cache"] = cache
        self.content = (f"{cache.array}.npy",)

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        """Without packs there are none, since the cache's own rule writes the file."""
        choices = graph.choices(cls.cache_kind)
        return choices if graph.config.packs else dict.fromkeys(choices, one_of(()))

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        return graph.job(cls, cast(GrowingCache, cls.cache_kind.at(graph, wildcards)))

    def fetch(self, fetcher: Fetcher, entry: Entry) -> bool:
        return False  # its rows are already here

    def build(self, worker: Worker, entry: Entry) -> Summary:
        rows = open_array(worker.inputs(self)["cache"], self.cache_kind.array)
        everything, step = range(rows.shape[0]), max(_STEP_BYTES // rows.row_bytes, 1)
        files.sweep(entry.folder)
        files.require_room(entry.folder, len(everything) * rows.row_bytes, self.target)
        with (
            files.replacing(entry.folder / self.content[0]) as temporary,
            temporary.open("wb") as file,
        ):
            file.write(arrays.header(rows.shape, rows.dtype.name))
            file.writelines(
                rows[everything[start : start + step]].data for start in everything[::step]
            )
        return {"n_rows": len(everything)}


class JoinedImages(Joined):
    cache_kind = Images


class JoinedFeatures(Joined):
    cache_kind = Features


class JoinedTeacher(Joined):
    cache_kind = Teacher
