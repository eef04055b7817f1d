"""The rows of a teacher's cache, and the forward passes that compute them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from trainmake.artifact.digest import bytes_hash
from trainmake.cache import passes
from trainmake.cache.spec import RowSpec
from trainmake.compute import hardware, threads
from trainmake.errors import UserError
from trainmake.pipeline.worker import Worker
from trainmake.recipes.base import PhotoRecipe
from trainmake.stages.cache import CacheStage
from trainmake.stages.teacher.stored_views import Views
from trainmake.tables.rows import Array, Outcome
from trainmake.train.batches import to_batch

if TYPE_CHECKING:
    from trainmake.stages.teacher.stage import Teacher

Row = dict[str, Array]


class Outputs:
    def __init__(self, worker: Worker, stage: "Teacher") -> None:
        threads.keep_freed_memory()
        self.worker = worker
        self.stage = stage
        self.options = stage.options
        # The job that joins the shards has asked for no GPU, and only needs the outputs' shape.
        self.recipe = recipe = stage.model.spec.open(worker, stage, hardware.CPU)
        table = recipe.table(str(stage.split)).in_dataset_order()
        self.table = table.only(*recipe.input_columns) if recipe.input_columns else table
        with torch.no_grad():
            first = recipe.sample(self.table or recipe.table("train"), 1)
            self.shape = tuple(recipe.predict(recipe.finished_network(), first).shape[1:])
        self.views = Views(self.options, stage.seed, self.shape[0]) if stage.view_count else None

    def rows(self) -> RowSpec:
        arrays = {"outputs": (self.shape, self.options.dtype)}
        return RowSpec(
            title=self.stage.target,
            records=self.table.records,
            arrays=arrays | (self.views.arrays() if self.views else {}),
            compute=self._compute,
            block_items=16 if self.views else 64,
            family=self._family(),
            content=functools.cache(self._content),
            confirm=self.worker.confirm,
        )

    def _family(self) -> str:
        """Return a hash of everything that the outputs depend on, except the input rows themselves."""
        stage, wanted = self.stage, self.worker.wanted(self.stage)
        inputs = {
            name: [stage.inputs[name].settings, read.files.get("layout.json")]
            if isinstance(stage.inputs[name], CacheStage)
            else read.files
            for name, read in wanted.inputs.items()
            if stage.inputs[name] is not stage.index
        }
        return stage.family(self.worker, inputs)

    def _content(self, position: int) -> str:
        arrays = list(self.table.take([position]).values())
        if self.views and isinstance(self.recipe, PhotoRecipe):
            arrays.append(self.recipe.pictures(self.table.subset([position])))
        return bytes_hash(b"".join(array.tobytes() for array in arrays))

    def _forward(self, device: hardware.Hardware) -> Callable[[list[int]], list[Row]]:
        recipe = self.stage.model.spec.open(self.worker, self.stage, device)
        network, dtype = recipe.finished_network(), getattr(torch, self.options.dtype)
        on_views = self.views.open(recipe, network) if self.views else None

        @torch.inference_mode()
        def forward(positions: list[int]) -> list[Row]:
            found = recipe.predict(network, to_batch(self.table.take(positions), device.device))
            arrays = {"outputs": found.to(dtype).cpu().numpy()}
            arrays |= on_views(self.table.subset(positions)) if on_views else {}
            return [{name: each[n] for name, each in arrays.items()} for n in range(len(positions))]

        return forward

    def _compute(self, positions: Sequence[int]) -> Iterator[Outcome]:
        device = self.worker.hardware(self.stage)
        forward, size = self._forward(device), self.options.batch
        for batch in passes.in_batches(positions, size):
            rows = passes.independently(forward, batch, size, device.device.type)
            for position, row in zip(batch, rows, strict=True):
                if not all(np.isfinite(values).all() for values in row.values()):
                    raise UserError(
                        f"{self.stage.target}: the output for {self.table.records[position]['id']} "
                        f"is not finite in {self.options.dtype}."
                    )
                yield Outcome(row)
