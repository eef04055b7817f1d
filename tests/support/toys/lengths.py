"""A toy cache stage: the length of each row of a dataset's first array, in the p-norm."""

from trainmake.datasets.base import ArrayDataset
from trainmake.pipeline.paths import PathPattern
from trainmake.stages.cache import CacheStage
from trainmake.stages.index import Index, datasets_of
from trainmake.stages.samples import Samples


class Lengths(CacheStage):
    kind = "lengths"
    pattern = PathPattern("lengths/{dataset}/{p}/meta.json")
    content = ("lengths.npy", "rows.jsonl")

    def __init__(self, graph, dataset, p):
        super().__init__(graph, dataset=dataset, p=p)
        self.index = self.inputs["index"] = graph.job(Index, dataset)
        self.inputs["samples"] = graph.job(Samples, dataset)
        self.settings = {"p": int(p)}

    @classmethod
    def choices(cls, graph):
        return {"dataset": datasets_of(graph, ArrayDataset), "p": "1|2"}

    def rows(self, worker, entry):
        import numpy as np

        from trainmake.cache.reading import open_table
        from trainmake.cache.spec import RowSpec
        from trainmake.tables.rows import Outcome

        table = open_table(worker.inputs(self)["samples"])

        def compute(batches):
            for batch in batches:
                values = next(iter(table.take(batch).values()))
                yield Outcome({"lengths": np.linalg.norm(values.ravel(), self.settings["p"])})

        arrays = {"lengths": ((1,), "float32")}
        return RowSpec(title=self.target, records=table.records, arrays=arrays, compute=compute)
