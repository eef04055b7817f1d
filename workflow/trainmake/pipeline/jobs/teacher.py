"""Teacher outputs: any finished model, run once over a split of its own dataset."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.cache.engine import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.compute import hardware, threads
from trainmake.data.rows import Outcome
from trainmake.errors import UserError
from trainmake.pipeline.jobs.recipe import finished_network, open_recipe
from trainmake.pipeline.jobs.worker import Worker
from trainmake.train.batches import to_batch


def rows(worker: Worker, stage: Stage, entry: Entry) -> RowSpec:
    threads.keep_freed_memory()
    # The job that joins the shards has asked for no GPU, and only needs the outputs' shape.
    probe = open_recipe(worker, stage, hardware.CPU)
    table, dtype = probe.table(stage.settings["split"]), stage.settings["dtype"]
    if probe.input_columns:
        table = table.only(*probe.input_columns)
    with torch.no_grad():
        shape = probe.predict(
            finished_network(probe), probe.sample(table or probe.table("train"), 1)
        ).shape[1:]

    def compute(batches: Sequence[range]) -> Iterator[Outcome]:
        recipe = open_recipe(worker, stage, worker.hardware(stage))
        network = finished_network(recipe)
        for batch in batches:
            with torch.inference_mode():
                outputs = (
                    recipe.predict(network, to_batch(table.take(batch), recipe.hardware.device))
                    .to(getattr(torch, dtype))
                    .cpu()
                    .numpy()
                )
            for position, output in zip(batch, outputs, strict=True):
                if not np.isfinite(output).all():
                    raise UserError(
                        f"{stage.target}: the output for {table.records[position]['id']} is not finite in {dtype}."
                    )
                yield Outcome({"outputs": output})

    return RowSpec(
        title=stage.target,
        records=table.records,
        arrays={"outputs": (tuple(shape), dtype)},
        compute=compute,
        batch=stage.settings["batch"],
        block_items=64,
    )


def build(worker: Worker, stage: Stage, entry: Entry) -> dict[str, Any]:
    model = worker.inputs(stage)["model"].meta.summary
    cost = model.get("with_backbone", model)
    about = {"teacher": {key: cost.get(key) for key in ("parameters", "latency_ms")}}
    return (
        RowCache(entry, rows(worker, stage, entry)).build()
        | about
        | ({"classes": model["classes"]} if "classes" in model else {})
    )
