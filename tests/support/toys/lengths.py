"""A toy cache stage: the length of each row of a dataset's first array, in the p-norm."""

from trainmake.datasets.base import ArrayDataset
from trainmake.pipeline.paths import PathPattern
from trainmake.stages.array_file import ArrayFile
from trainmake.stages.cache import CacheStage
from trainmake.stages.index import Index, datasets_of
from trainmake.stages.samples import Samples


class Lengths(CacheStage):
    kind = "lengths"
    pattern = PathPattern("lengths/{dataset}/{p}/meta.json")
    array_names = ("lengths",)
    is_sequence = True

    def __init__(self, graph, dataset, p):
        super().__init__(graph, dataset=dataset, p=p)
        self.index = self.inputs["index"] = graph.job(Index, dataset)
        self.inputs["samples"] = graph.job(Samples, dataset)
        self.p = int(p)
        self.settings = {"p": self.p}

    @classmethod
    def choices(cls, graph):
        return {"dataset": datasets_of(graph, ArrayDataset), "p": "1|2"}

    def rows(self, worker, entry):
        import numpy as np

        from trainmake.cache.reading import open_table
        from trainmake.cache.spec import RowSpec
        from trainmake.tables.rows import Outcome

        table = open_table(worker.inputs(self)["samples"])

        def compute(positions):
            for position in positions:
                values = next(iter(table.take([position]).values()))
                yield Outcome({"lengths": np.linalg.norm(values.ravel(), self.p)})

        arrays = {"lengths": ((1,), "float32")}
        return RowSpec(title=self.target, records=table.records, arrays=arrays, compute=compute)


class LengthsArray(ArrayFile):
    cache_kind = Lengths
