"""Teacher outputs: any finished model, run once over a split of its own dataset."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from trainmake.artifact.meta import Meta
from trainmake.artifact.store import Entry
from trainmake.config import editions
from trainmake.config.caches import TeacherSettings
from trainmake.data.index import SPLITS
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import Cost, Stage, Summary
from trainmake.pipeline.trial import Trial
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import Shard, SplitCache
from trainmake.stages.index import Index
from trainmake.stages.model import Model

if TYPE_CHECKING:
    from trainmake.cache.spec import RowSpec
    from trainmake.data.rows import Outcome, Table


class Teacher(SplitCache):
    kind = "teacher"
    pattern = PathPattern("teachers/{model}/{split}/meta.json")
    content = ("outputs.npy", "rows.jsonl")

    def __init__(self, graph: Graph, name: str, split: str) -> None:
        super().__init__(graph, model=name, split=split)
        entry = graph.config.teachers.get(name) or _unlisted(graph)
        self._model = graph.job(Model, name)
        self.index = graph.job(Index, self._model.spec.dataset_name)
        self.index.require_split(split)
        self.inputs = self._model.to_run_it()
        self.settings = {
            "split": split,
            **entry.fingerprinted(without=["shards"]),
            "model": self._model.spec.fingerprinted(finished=True),
        }
        self.divide(entry.shards)
        self.mem_mb = self._model.mem_mb

    @staticmethod
    def candidates(graph: Graph) -> list[str]:
        """The models that have data to run on."""
        return [name for name, model in graph.config.models.items() if model.dataset(graph.config)]

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"model": one_of(cls.candidates(graph)), "split": one_of(SPLITS)}

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        return [stage for name in graph.config.teachers for stage in cls.splits(graph, name)]

    def rows(self, worker: Worker, entry: Entry) -> RowSpec:
        import torch

        from trainmake.cache.spec import RowSpec
        from trainmake.compute import hardware, threads

        threads.keep_freed_memory()
        # The job that joins the shards has asked for no GPU, and only needs the outputs' shape.
        recipe = self._model.spec.open(worker, self, hardware.CPU)
        table = recipe.table(self.settings["split"])
        if recipe.input_columns:
            table = table.only(*recipe.input_columns)
        with torch.no_grad():
            first = recipe.sample(table or recipe.table("train"), 1)
            shape = recipe.predict(recipe.finished_network(), first).shape[1:]
        return RowSpec(
            title=self.target,
            records=table.records,
            arrays={"outputs": (tuple(shape), self.settings["dtype"])},
            compute=lambda batches: self._outputs(worker, table, batches),
            batch=self.settings["batch"],
            block_items=64,
            confirm=worker.confirm,
        )

    def _outputs(self, worker: Worker, table: Table, batches: Sequence[range]) -> Iterator[Outcome]:
        import numpy as np
        import torch

        from trainmake.data.rows import Outcome
        from trainmake.train.batches import to_batch

        recipe = self._model.spec.open(worker, self, worker.hardware(self))
        network, dtype = recipe.finished_network(), self.settings["dtype"]
        for batch in batches:
            with torch.inference_mode():
                found = recipe.predict(network, to_batch(table.take(batch), recipe.hardware.device))
                outputs = found.to(getattr(torch, dtype)).cpu().numpy()
            for position, output in zip(batch, outputs, strict=True):
                if not np.isfinite(output).all():
                    raise UserError(
                        f"{self.target}: the output for {table.records[position]['id']} is not finite in {dtype}."
                    )
                yield Outcome({"outputs": output})

    def build(self, worker: Worker, entry: Entry) -> Summary:
        from trainmake.cache.engine import RowCache

        model = worker.result(self._model).meta.summary
        cost = model.get("with_backbone", model)
        return {
            **RowCache(entry, self.rows(worker, entry)).build(),
            "teacher": {key: cost.get(key) for key in ("parameters", "latency_ms")},
            **({"classes": model["classes"]} if "classes" in model else {}),
        }

    def seconds(self, trial: Trial, rehearsed: Meta, rows: int, row: Cost) -> float:
        latency_ms = trial.worker.result(self._model).meta.summary["latency_ms"]
        return trial.start_up + rows * latency_ms / 1000


class TeacherShard(Shard):
    pattern = PathPattern("teachers/{model}/{split}/shards/{shard}.json")
    cache_kind = Teacher


def _unlisted(graph: Graph) -> TeacherSettings:
    """The settings of a teacher that a student needs, and that `teachers` does not list."""
    return TeacherSettings(**editions.defaults(graph.config.edition, "teachers", {}))
