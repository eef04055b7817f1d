"""The `.npy` file of a cache that is kept in packs, for scripts and rules that ask for it."""

from collections.abc import Mapping
from typing import ClassVar

from trainmake.artifact import files
from trainmake.artifact.meta import Summary
from trainmake.artifact.store import Entry
from trainmake.cache import arrays
from trainmake.cache.reading import open_array, shapes
from trainmake.errors import UserError, nearest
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


class ArrayFile(Stage):
    """A subclass each for the caches of images, features and a teacher. Its wildcards are the cache's, and then `array`."""

    kind = "array"
    cache_kind: ClassVar[type[GrowingCache]]
    takes_turn = False

    def __init_subclass__(cls) -> None:
        folder = cls.cache_kind.pattern.text.removesuffix("meta.json")
        cls.pattern = PathPattern(folder + "{array}.npy.meta.json")

    def __init__(self, graph: Graph, cache: GrowingCache, array: str) -> None:
        super().__init__(graph, **cache.wildcards, array=array)
        self.inputs["cache"] = cache
        self.settings = {"array": array}
        self.content = (f"{array}.npy",)

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        """Without packs there are none, since the cache's own rule writes the file."""
        names = (name[:-4] for name in cls.cache_kind.content if name.endswith(".npy"))
        return graph.choices(cls.cache_kind) | {
            "array": one_of(names if graph.config.packs else ())
        }

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        *others, (_, array) = wildcards.items()
        return graph.job(cls, cls.cache_kind.at(graph, dict(others)), array)

    def fetch(self, fetcher: Fetcher, entry: Entry) -> bool:
        return False  # its rows are already here

    def build(self, worker: Worker, entry: Entry) -> Summary:
        cache, array = worker.inputs(self)["cache"], self.settings["array"]
        if array not in shapes(cache):
            raise UserError(f"{cache.folder} has no {array}. {nearest(array, shapes(cache))}")
        rows = open_array(cache, array)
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


class ImagesArray(ArrayFile):
    cache_kind = Images


class FeaturesArray(ArrayFile):
    cache_kind = Features


class TeacherArray(ArrayFile):
    cache_kind = Teacher
