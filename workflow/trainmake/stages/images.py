"""The image cache: each picture decoded once, at one fit and size."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence

from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Entry
from trainmake.cache.spec import RowSpec
from trainmake.compute.pool import shared_out
from trainmake.datasets.base import PictureDataset
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.settings import Fit
from trainmake.stages.cache import CacheStage
from trainmake.stages.index import Index, datasets_of
from trainmake.tables.index import Item
from trainmake.tables.rows import Outcome, RowFile

_TASK_ITEMS = 32


class Images(CacheStage):
    kind = "images"
    pattern = PathPattern("images/{dataset}/{fit}{size}/meta.json")
    content = ("images.npy", "rows.jsonl", "layout.json")
    mem_mb = 4000

    def __init__(self, graph: Graph, dataset: str, fit: Fit, size: int) -> None:
        super().__init__(graph, dataset=dataset, fit=fit, size=size)
        self.index = self.inputs["index"] = graph.job(Index, dataset)
        pictures = self.index.dataset
        assert isinstance(pictures, PictureDataset)
        self.settings = {"fit": fit, "size": size, **pictures.decoding()}
        self._size = size
        self._max_skipped = pictures.max_skipped

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        datasets = datasets_of(graph, PictureDataset)
        return {"dataset": datasets, "fit": "crop|squash|pad", "size": r"[1-9]\d{0,3}"}

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        return graph.job(cls, wildcards["dataset"], wildcards["fit"], int(wildcards["size"]))

    def box(self) -> tuple[str, str]:
        return f"images {self.path.name}", self.index.name

    def _decoded(self, worker: Worker, items: Sequence[Item]) -> Iterator[Outcome]:
        from trainmake.decoders import imagefile, loader

        # One video frame a task, since frames are held at full size while they wait for a thread.
        most = 1 if any("row" in item for item in items) else _TASK_ITEMS
        tasks = shared_out(items, worker.threads, most)
        how = imagefile.Preprocessing(**self.settings)
        return itertools.chain.from_iterable(
            loader.decoded(self.index.root(), tasks, how, worker.threads)
        )

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        from trainmake.decoders import loader

        items = list(worker.result(self.index).lines("items.jsonl"))
        worker.facts["family"] = value_hash([self.kind, self.version, self.settings])
        return RowSpec(
            title=self.target,
            records=items,
            arrays={"images": ((self._size, self._size, 3), "uint8")},
            compute=lambda batches: self._decoded(
                worker, [items[batch.start] for batch in batches]
            ),
            family=worker.facts["family"],
            content=lambda position: loader.content(items[position]),
            cautions=loader.CAUTIONS,
            max_skipped=self._max_skipped,
        )

    def build(self, worker: Worker, entry: Entry) -> Summary:
        from trainmake.drawing import sheets

        duplicates = worker.result(self.index).meta.summary["n_duplicates"]
        summary = {"n_small": 0, "n_duplicates": duplicates, **super().build(worker, entry)}
        images, stride = RowFile.npy(entry.folder / "images.npy"), -(-self._size // 128)
        shown = images[sheets.spread(images.shape[0], 96)][:, ::stride, ::stride]
        sheets.save(entry.folder / "sheet.png", sheets.grid(shown, 12))
        return summary

    def seconds(self, trial: Trial, rehearsed: Meta, rows: int, row: Cost) -> float:
        items = trial.worker.result(self.index).lines("items.jsonl")
        photos, start = [item for item in items if "row" not in item], time.perf_counter()
        list(self._decoded(trial.worker, photos))
        return 1 + rows * (time.perf_counter() - start) / max(len(photos), 1)
