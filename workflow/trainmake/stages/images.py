"""The image cache: each picture decoded once, at one fit and size."""

import itertools
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Entry
from trainmake.cache.builder import save_ahead
from trainmake.cache.reading import open_unfinished_array
from trainmake.cache.spec import RowSpec
from trainmake.compute.pool import shared_out
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.files import EarlyRows
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.settings import Fit
from trainmake.stages.cache import Shard, ShardedCache
from trainmake.stages.index import Index, datasets_of
from trainmake.tables import canvas
from trainmake.tables.index import Item
from trainmake.tables.rows import Outcome

_TASK_ITEMS = 32


class Images(ShardedCache):
    kind = "images"
    pattern = PathPattern("images/{dataset}/{fit}{size}/meta.json")
    array_names = ("images",)
    mem_mb = 4000

    def __init__(self, graph: Graph, dataset: str, fit: Fit, size: canvas.Size) -> None:
        super().__init__(graph, dataset=dataset, fit=fit, size=canvas.format_size(size))
        self.index = self.inputs["index"] = graph.job(Index, dataset)
        pictures = self.index.dataset
        assert isinstance(pictures, PictureDataset)
        self.settings = {"fit": fit, "size": canvas.recorded(size), **pictures.decoding()}
        self.sides = canvas.sides(size)
        self._max_skipped = pictures.max_skipped
        self.divide(graph, pictures.shards)

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        datasets = datasets_of(graph, PictureDataset)
        return {"dataset": datasets, "fit": "crop|squash|pad", "size": canvas.IN_PATHS}

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        return graph.job(
            cls, wildcards["dataset"], wildcards["fit"], canvas.parse_size(wildcards["size"])
        )

    def box(self) -> tuple[str, str]:
        return f"images {self.path.name}", self.index.name

    def _decoded(self, items: Sequence[Item], threads: int) -> Iterator[Outcome]:
        from trainmake.decoders import imagefile, loader

        # One frame or tile a task, since those are held at full size while they wait for a thread.
        tasks = shared_out(items, threads, 1 if _share_files(items) else _TASK_ITEMS)
        how = imagefile.Preprocessing.of_cache(self.settings)
        return itertools.chain.from_iterable(loader.decoded(self.index.root(), tasks, how, threads))

    def resolved_settings(self, worker: Worker) -> dict[str, Any]:
        return self.settings  # nothing is pinned, so they are known before the index is

    def early_rows(self, worker: Worker, count: int) -> EarlyRows | None:
        """Return how the index's job saves rows for this cache, unless shards or tiles make it, or room is short."""
        from trainmake.decoders import imagefile

        packs, spec = worker.store.packs, self._spec(worker, [])
        has_room = shutil.disk_usage(worker.store.root).free > 2 * count * spec.item_bytes
        if self.shards > 1 or getattr(self.index.dataset, "tile", None) or not has_room:
            return None
        return EarlyRows(
            imagefile.Preprocessing.of_cache(self.settings),
            spec.block_size,
            save=lambda items, outcomes: save_ahead(packs, self._spec(worker, items), outcomes),
            admit=partial(packs.admit, spec.pack_folder()),
        )

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        return self._spec(worker, list(worker.result(self.index).lines("items.jsonl")))

    def _spec(self, worker: Worker, items: Sequence[Item]) -> RowSpec:
        from trainmake.decoders import loader

        def compute(threads: int, positions: Sequence[int]) -> Iterator[Outcome]:
            return self._decoded([items[position] for position in positions], threads)

        return RowSpec(
            title=self.target,
            records=items,
            arrays={"images": ((*self.sides[::-1], 3), "uint8")},
            compute=partial(compute, worker.threads),
            # Each process would decode all of a video, or of a photo with tiles.
            compute_alone=None if _share_files(items) else partial(compute, 1),
            processes=worker.threads,
            family=self.family(worker),
            content=lambda position: loader.content(items[position]),
            cautions=loader.CAUTIONS,
            max_skipped=self._max_skipped,
        )

    def build(self, worker: Worker, entry: Entry) -> Summary:
        from trainmake.drawing import sheets

        duplicates = worker.result(self.index).meta.summary["n_duplicates"]
        summary = {"n_small": 0, "n_duplicates": duplicates, **super().build(worker, entry)}
        images, stride = open_unfinished_array(entry, "images"), -(-max(self.sides) // 128)
        shown = images[sheets.spread(images.shape[0], 96)][:, ::stride, ::stride]
        sheets.save(entry.folder / "sheet.png", sheets.grid(shown, 12))
        return summary

    def seconds(self, trial: Trial, rehearsed: Meta, rows: int, row: Cost) -> float:
        items = trial.worker.result(self.index).lines("items.jsonl")
        photos, start = [item for item in items if "row" not in item], time.perf_counter()
        list(self._decoded(photos, trial.worker.threads))
        return 1 + rows * (time.perf_counter() - start) / max(len(photos), 1)


class ImageShard(Shard):
    pattern = PathPattern("images/{dataset}/{fit}{size}/shards/{shard}-of-{shards}.json")
    cache_kind = Images


def _share_files(items: Sequence[Item]) -> bool:
    from trainmake.decoders import loader

    return any(map(loader.shares_its_file, items))
