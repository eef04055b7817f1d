"""The mask cache: each photo's mask, read once, on the canvas that the image cache's `pad` gives the photo."""

from collections.abc import Mapping

import numpy as np

from trainmake.artifact.store import Entry
from trainmake.cache import digests
from trainmake.cache.reading import open_table
from trainmake.cache.spec import RowSpec
from trainmake.compute.pool import ordered_map
from trainmake.datasets.base import PictureDataset
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import CacheStage
from trainmake.stages.images import Images
from trainmake.stages.index import Index, datasets_of
from trainmake.tables import canvas
from trainmake.tables.index import TAUGHT, key_of
from trainmake.tables.masks import IGNORED, on_canvas
from trainmake.tables.rows import Outcome
from trainmake.targets.masks import MaskTarget


class Masks(CacheStage):
    kind = "masks"
    pattern = PathPattern("masks/{dataset}/{size}/meta.json")
    mem_mb = 4000

    def __init__(self, graph: Graph, dataset: str, size: canvas.Size) -> None:
        super().__init__(graph, dataset=dataset, size=canvas.format_size(size))
        self.index = self.inputs["index"] = graph.job(Index, dataset)
        self.inputs["photos"] = graph.job(Images, dataset, "pad", size)
        self.settings = {"size": canvas.recorded(size)}
        self._size = size

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"dataset": datasets_of(graph, PictureDataset), "size": canvas.IN_PATHS}

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        return graph.job(cls, wildcards["dataset"], canvas.parse_size(wildcards["size"]))

    def box(self) -> tuple[str, str]:
        return f"masks {self.path.name}", self.index.name

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        from trainmake.decoders import masks

        index, shape = worker.result(self.index), canvas.sides(self._size)[::-1]
        target = MaskTarget(index.json("layout.json"))
        if not target.is_in(target.layout) and TAUGHT not in self.index.wanted:
            raise UserError(
                f"datasets.{self.index.name}: {self.index.why_unusable(index, 'segmentation')}"
            )
        items, root = list(index.lines("items.jsonl")), self.index.root()
        records = [
            item | {target.key: target.canonical(item)} if target.has(item) else item
            for item in items
        ]

        def row(position: int) -> Outcome:
            if not target.has(items[position]):
                return Outcome({"masks": np.full(shape, IGNORED)})
            return Outcome({"masks": on_canvas(masks.read(root, items[position]), self._size)})

        return RowSpec(
            title=self.target,
            records=records,
            recorded=("id", "split", target.key, "size", "group", "scene"),
            arrays={"masks": (shape, "uint8")},
            compute=lambda positions: ordered_map(row, positions, worker.threads),
            family=self.family(worker),
            content=lambda position: records[position].get(target.key, ""),
        )

    def learnable(self, worker: Worker, rows: digests.HashedRows) -> dict[str, object]:
        """Pair each mask's pixels with its photo's, so that two photos that swap masks count as a change."""
        target = MaskTarget(worker.result(self.index).json("layout.json"))
        photos = open_table(worker.inputs(self)["photos"])
        assert photos.hashes is not None
        hashes = dict(zip(map(key_of, photos.records), photos.hashes.tolist(), strict=True))
        pairs = sorted(
            (hashes[key_of(record)], digest, record["size"])
            for record, digest in rows
            if record["split"] == "train" and target.has(record) and key_of(record) in hashes
        )
        name = digests.file_name("train", target.key)
        return {name: [target.definition(), pairs]} if pairs else {}
