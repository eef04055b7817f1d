"""`outputs.pt`: a teacher's outputs as the one tensor that existing scripts load."""

from __future__ import annotations

from collections.abc import Iterable

from trainmake.artifact import files
from trainmake.artifact.meta import Summary
from trainmake.artifact.store import Entry
from trainmake.cache.reading import open_array
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.stages.teacher.stage import Teacher


class Tensor(Stage):
    kind = "tensor"
    pattern = PathPattern("teachers/{model}/{split}/outputs.pt.meta.json")
    minutes = 30
    takes_turn = False
    is_shared = False

    def __init__(self, graph: Graph, name: str, split: str) -> None:
        super().__init__(graph, model=name, split=split)
        self.inputs["cache"] = graph.job(Teacher, name, split)

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return graph.choices(Teacher)

    @classmethod
    def optional(cls, graph: Graph) -> Iterable[Stage]:
        teachers = ((name, Teacher.splits(graph, name)) for name in Teacher.candidates(graph))
        return [graph.job(cls, name, t.split) for name, each in teachers for t in each]

    def build(self, worker: Worker, entry: Entry) -> Summary:
        import torch

        rows = open_array(worker.inputs(self)["cache"], "outputs")
        outputs = rows[range(rows.shape[0])]
        files.require_room(entry.folder, outputs.nbytes, self.target)
        with (
            files.replacing(entry.folder / "outputs.pt") as temporary,
            temporary.open("wb") as file,
        ):
            torch.save(torch.from_numpy(outputs), file)
        return {"shape": list(outputs.shape), "dtype": str(outputs.dtype)}
