"""The mask cache: each photo's mask, read once, in the square that the image cache's `pad` gives the photo."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from trainmake.artifact.digest import value_hash
from trainmake.artifact.store import Entry
from trainmake.cache.spec import RowSpec
from trainmake.compute.pool import ordered_map
from trainmake.datasets.base import PictureDataset
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import GrowingCache
from trainmake.stages.index import Index, datasets_of
from trainmake.tables.masks import IGNORED, digest, squared
from trainmake.tables.rows import Outcome


class Masks(GrowingCache):
    kind = "masks"
    pattern = PathPattern("masks/{dataset}/{size}/meta.json")
    content = ("masks.npy", "rows.jsonl", "layout.json")
    mem_mb = 4000

    def __init__(self, graph: Graph, dataset: str, size: int) -> None:
        super().__init__(graph, dataset=dataset, size=size)
        self.index = self.inputs["index"] = graph.job(Index, dataset)
        self.settings, self._size = {"size": size}, size
        self.divide(graph, 1)

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"dataset": datasets_of(graph, PictureDataset), "size": r"[1-9]\d{0,3}"}

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        return graph.job(cls, wildcards["dataset"], int(wildcards["size"]))

    def box(self) -> tuple[str, str]:
        return f"masks {self._size}", self.index.name

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        from trainmake.decoders import masks

        index, shape = worker.result(self.index), (self._size, self._size)
        if "mask_classes" not in index.json("layout.json"):
            raise UserError(
                f"datasets.{self.index.name}: {self.index.objection(index, 'segmentation')}"
            )
        items, root = list(index.lines("items.jsonl")), self.index.root()
        records = [item | {"mask": digest(item)} if "mask" in item else item for item in items]

        def row(batch: range) -> Outcome:
            if "mask" not in (item := items[batch.start]):
                return Outcome({"masks": np.full(shape, IGNORED)})
            return Outcome({"masks": squared(masks.read(root, item), self._size)})

        def compute(batches: Sequence[range]) -> Iterator[Outcome]:
            return ordered_map(row, batches, worker.threads)

        worker.facts["family"] = value_hash([self.kind, self.version, self._size])
        return RowSpec(
            title=self.target,
            records=records,
            recorded=("id", "split", "mask", "size", "group"),
            arrays={"masks": (shape, "uint8")},
            compute=compute,
            packed=self.packed,
            family=worker.facts["family"],
            content=lambda position: records[position].get("mask", ""),
        )
