"""The sample cache: an array dataset's rows, read once so that training can take them in any order."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry
from trainmake.cache.reading import open_unfinished_array
from trainmake.cache.spec import RowSpec
from trainmake.datasets.base import ArrayDataset
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import CacheStage
from trainmake.stages.index import Index, datasets_of
from trainmake.tables.index import file_of
from trainmake.tables.rows import Outcome
from trainmake.userfiles import recorded

_READ_BYTES_A_SECOND = 60e6


def _arrays(index: Result) -> dict[str, tuple[tuple[int, ...], str]]:
    """Each array's row shape and dtype."""
    arrays = index.json("layout.json")["arrays"]
    return {name: (tuple(array["shape"]), array["dtype"]) for name, array in arrays.items()}


class Samples(CacheStage):
    kind = "samples"
    pattern = PathPattern("samples/{dataset}/meta.json")
    mem_mb = 8000
    is_sequence = True

    def __init__(self, graph: Graph, dataset: str) -> None:
        super().__init__(graph, dataset=dataset)
        self.index = self.inputs["index"] = graph.job(Index, dataset)
        arrays = self.index.dataset
        assert isinstance(arrays, ArrayDataset)
        self._dataset = arrays
        self.array_names = arrays.array_names()

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"dataset": datasets_of(graph, ArrayDataset)}

    @classmethod
    def all_array_names(cls, graph: Graph) -> Iterable[str]:
        datasets = (
            each for each in graph.config.datasets.values() if isinstance(each, ArrayDataset)
        )
        return dict.fromkeys(name for dataset in datasets for name in dataset.array_names())

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        index, root = worker.result(self.index), self.index.root()
        items, layout = list(index.lines("items.jsonl")), index.json("layout.json")
        with recorded.guarded(index, worker.threads) as guard:
            # Name the folder by the files' stats, so scratch data from a changed file is not reused.
            scratch = entry.work / "scratch" / value_hash(ascii(guard.stats))
        arrays = _arrays(index)
        largest_file = max(Counter(map(file_of, items)).values())
        return RowSpec(
            title=self.target,
            records=items,
            arrays=arrays,
            compute=lambda positions: self._dataset.rows(
                root, [items[position] for position in positions], layout, scratch, worker.threads
            ),
            block_items=self._dataset.block_items,
            confirm=guard.check,
            scratch_bytes=largest_file * sum(4 * math.prod(shape) for shape, _ in arrays.values()),
        )

    def build(self, worker: Worker, entry: Entry) -> Summary:
        from trainmake.drawing import sheets

        summary = super().build(worker, entry)
        first = next(iter(_arrays(worker.result(self.index))))
        shown = open_unfinished_array(entry, first)[sheets.spread(summary["n_rows"], 12)]
        pictures = self._dataset.pictures(shown)
        columns = max(min(1600 // pictures.shape[2], 12), 1)
        sheets.save(entry.folder / "sheet.png", sheets.grid(pictures, columns))
        return summary

    def rehearse(self, trial: Trial) -> None:
        """Publish random rows of the real shapes, since reading one real row can decompress a whole file."""
        if self._dataset.reads_rows_alone:
            super().rehearse(trial)
            return
        worker, random = trial.worker, np.random.default_rng(0)

        def build(entry: Entry) -> Summary:
            index = worker.result(self.index)
            arrays, items = _arrays(index), list(index.lines("items.jsonl"))

            def made_up(positions: Sequence[int]) -> Iterator[Outcome]:
                for _ in positions:
                    drawn = {name: random.random(shape) for name, (shape, _) in arrays.items()}
                    yield Outcome(
                        {n: v * 255 if arrays[n][1] == "uint8" else v for n, v in drawn.items()}
                    )

            spec = RowSpec(title=self.target, records=items, arrays=arrays, compute=made_up)
            return self.build_from(spec, worker, entry)

        self.produce(worker, worker.wanted(self), build)

    def seconds(self, trial: Trial, rehearsed: Meta, rows: int, row: Cost) -> float:
        return 1 + rows * row.bytes / _READ_BYTES_A_SECOND
