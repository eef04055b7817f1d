"""Teacher outputs: any finished model, run once over a split of its own dataset."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from trainmake.artifact.meta import Meta
from trainmake.artifact.store import Entry
from trainmake.config import editions
from trainmake.config.caches import TeacherSettings
from trainmake.config.views import ViewSettings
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
    from trainmake.stages.teacher_views import Views


class Teacher(SplitCache):
    kind = "teacher"
    pattern = PathPattern("teachers/{model}/{split}/meta.json")
    content = ("outputs.npy", "rows.jsonl", "views.npy", "view_outputs.npy", "view_classes.npy")

    def __init__(self, graph: Graph, name: str, split: str) -> None:
        super().__init__(graph, model=name, split=split)
        entry = graph.config.teachers.get(name) or _unlisted(graph)
        self._model = graph.job(Model, name)
        self.index = graph.job(Index, self._model.spec.dataset_name)
        self.index.require_split(split)
        self.inputs = self._model.to_run_it()
        self.settings = {
            "split": split,
            **entry.fingerprinted(without=["shards", "views", "top_k", *ViewSettings.model_fields]),
            "model": self._model.spec.fingerprinted(finished=True),
        }
        if entry.views and split == "train":
            self.inputs = self._model.to_run_it_on_pictures(graph)
            self.settings["views"] = {
                "count": entry.views,
                "top_k": entry.top_k,
                "seed": graph.config.seed,
                "limits": entry.only(*ViewSettings.model_fields),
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
        from trainmake.stages.teacher_views import Views

        threads.keep_freed_memory()
        # The job that joins the shards has asked for no GPU, and only needs the outputs' shape.
        recipe = self._model.spec.open(worker, self, hardware.CPU)
        table = recipe.table(self.settings["split"])
        if recipe.input_columns:
            table = table.only(*recipe.input_columns)
        with torch.no_grad():
            first = recipe.sample(table or recipe.table("train"), 1)
            shape = recipe.predict(recipe.finished_network(), first).shape[1:]
        arrays = {"outputs": (tuple(shape), self.settings["dtype"])}
        views = Views(self.settings["views"], shape[0]) if "views" in self.settings else None
        return RowSpec(
            title=self.target,
            records=table.records,
            arrays=arrays | (views.arrays() if views else {}),
            compute=lambda batches: self._outputs(worker, table, batches, views),
            batch=self.settings["batch"],
            block_items=16 if views else 64,
            confirm=worker.confirm,
        )

    def _outputs(
        self, worker: Worker, table: Table, batches: Sequence[range], views: Views | None
    ) -> Iterator[Outcome]:
        import numpy as np
        import torch

        from trainmake.data.rows import Outcome
        from trainmake.train.batches import to_batch

        recipe = self._model.spec.open(worker, self, worker.hardware(self))
        network, dtype = recipe.finished_network(), self.settings["dtype"]
        on_images = views.open(recipe, network) if views else None
        for batch in batches:
            with torch.inference_mode():
                found = recipe.predict(network, to_batch(table.take(batch), recipe.hardware.device))
                arrays = {"outputs": found.to(getattr(torch, dtype)).cpu().numpy()}
                arrays |= on_images(table.subset(batch)) if on_images else {}
            for place, position in enumerate(batch):
                row = {name: values[place] for name, values in arrays.items()}
                if not all(np.isfinite(values).all() for values in row.values()):
                    raise UserError(
                        f"{self.target}: the output for {table.records[position]['id']} is not finite in {dtype}."
                    )
                yield Outcome(row)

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
        model = trial.worker.result(self._model).meta.summary
        views = self.settings.get("views", {}).get("count", 0)
        latency_ms = model["latency_ms"] + views * model.get("with_backbone", model)["latency_ms"]
        return trial.start_up + rows * latency_ms / 1000


class TeacherShard(Shard):
    pattern = PathPattern("teachers/{model}/{split}/shards/{shard}.json")
    cache_kind = Teacher


def _unlisted(graph: Graph) -> TeacherSettings:
    """The settings of a teacher that a student needs, and that `teachers` does not list."""
    return TeacherSettings(**editions.defaults(graph.config.edition, "teachers", {}))
