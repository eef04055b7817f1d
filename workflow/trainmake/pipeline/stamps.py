"""Stamps: for each stage, an empty input file that is new whenever anything upstream may be.

Snakemake alone would miss a change where its own records or a chunk's receipt are gone. The files
are made before it builds its graph, because it lists each folder only once.
"""

from trainmake.artifact.digest import value_hash
from trainmake.artifact.stage import Stage
from trainmake.config.datasets import Pictures
from trainmake.config.models import SPLITS
from trainmake.export.formats.registry import FORMATS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import SCRATCH

_FOLDER = SCRATCH / "stamps"


class Stamps:
    def __init__(self, graph: Graph) -> None:
        self._graph, config = graph, graph.config
        self.everything = str(_FOLDER / value_hash([stage.stamp for stage in graph.stages()]))
        ends = list(graph.stages())
        for name, dataset in config.datasets.items():
            ends.append(
                graph.images(name, "crop", 1)
                if isinstance(dataset, Pictures)
                else graph.samples(name)
            )
        for name, model in config.models.items():
            ends += [graph.export(name, kind) for kind in FORMATS]
            ends += [graph.tensor(name, split) for split in SPLITS if model.dataset(config)]
        _FOLDER.mkdir(parents=True, exist_ok=True)
        for path in {self.everything, *(self.of(stage) for end in ends for stage in end.lineage())}:
            with open(path, "a"):
                pass  # one that exists keeps its time

    def of(self, stage: Stage) -> str:
        if stage.kind == "images":  # any size can be a target, and its path already says which
            stage = self._graph.images(stage.args["dataset"], "crop", 1)
        return str(_FOLDER / stage.stamp)
