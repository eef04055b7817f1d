"""A cache's array as one file, for scripts and rules that ask for it."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np

from trainmake.artifact import files
from trainmake.artifact.meta import Summary
from trainmake.artifact.store import Entry
from trainmake.cache.reading import open_array, shapes
from trainmake.errors import UserError, nearest
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import CacheStage
from trainmake.stages.features.stage import Features
from trainmake.stages.images import Images
from trainmake.stages.model.stage import Model
from trainmake.stages.samples import Samples
from trainmake.stages.teacher.stage import Teacher

_STEP_BYTES = 16 << 20


class ArrayFile(Stage):
    """Each kind of cache has a subclass. Its wildcards are the cache's, and then `array`."""

    kind = "array"
    cache_kind: ClassVar[type[CacheStage]]
    takes_turn = False
    is_shared = False

    def __init_subclass__(cls) -> None:
        folder = cls.cache_kind.pattern.text.removesuffix("meta.json")
        cls.pattern = PathPattern(folder + "{array}.npy.meta.json")

    def __init__(self, graph: Graph, cache: CacheStage, array: str) -> None:
        super().__init__(graph, **cache.wildcards, array=array)
        self.array = array
        self.inputs["cache"] = cache
        self.settings = {"array": array}
        self.content = (f"{array}.npy",)

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        names = cls.cache_kind.all_array_names(graph)
        return graph.choices(cls.cache_kind) | {"array": one_of(names)}

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        *others, (_, array) = wildcards.items()
        return graph.job(cls, cls.cache_kind.at(graph, dict(others)), array)

    def build(self, worker: Worker, entry: Entry) -> Summary:
        cache = worker.inputs(self)["cache"]
        if self.array not in shapes(cache):
            hint = nearest(self.array, shapes(cache))
            raise UserError(f"{cache.folder} has no {self.array}. {hint}")
        rows = open_array(cache, self.array)
        positions, step = range(rows.shape[0]), max(_STEP_BYTES // rows.row_bytes, 1)
        header = {"descr": rows.dtype.str, "fortran_order": False, "shape": rows.shape}
        files.sweep(entry.folder)
        files.require_room(entry.folder, len(positions) * rows.row_bytes, self.target)
        with (
            files.replacing(entry.folder / self.content[0]) as temporary,
            temporary.open("wb") as file,
        ):
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(rows[positions[at : at + step]].data for at in positions[::step])
        return {"n_rows": len(positions)}


class ImagesArray(ArrayFile):
    cache_kind = Images


class SamplesArray(ArrayFile):
    cache_kind = Samples


class FeaturesArray(ArrayFile):
    cache_kind = Features


class TeacherArray(ArrayFile):
    cache_kind = Teacher

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        """Return the `outputs.npy` of each teacher that the config lists or that a student needs."""
        needed = (stage for model in Model.listed(graph) for stage in model.lineage())
        teachers = (each for each in (*Teacher.listed(graph), *needed) if isinstance(each, Teacher))
        return [graph.job(cls, each, "outputs") for each in teachers if not each.is_known_empty]

    def announcement(self) -> list[str]:
        meta = self.published()
        if not meta or not meta.summary["n_rows"]:
            return []
        return [f"{self.path}: {meta.summary['n_rows']} rows, in the order of rows.jsonl beside it"]
