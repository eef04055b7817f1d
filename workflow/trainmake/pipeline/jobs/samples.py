"""The sample cache: an array dataset's rows, read once into row-major files."""

import math
import shutil
from collections import Counter
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.cache.engine import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.data import heatmaps, sheets
from trainmake.data.rows import RowFile
from trainmake.errors import UserError
from trainmake.pipeline.jobs.index import reader, root_of
from trainmake.pipeline.jobs.source import locate
from trainmake.pipeline.jobs.worker import Worker


def rows(worker: Worker, stage: Stage, entry: Entry) -> RowSpec:
    index, dataset = (
        worker.inputs(stage)["index"],
        worker.graph.config.datasets[stage.args["dataset"]],
    )
    root, items, layout = (
        root_of(dataset),
        list(index.lines("items.jsonl")),
        index.json("layout.json"),
    )
    locate(index, worker.threads)
    arrays = {
        name: (tuple(array["shape"]), array["dtype"]) for name, array in layout["arrays"].items()
    }
    largest_file = max(Counter(item["file"] for item in items).values())
    return RowSpec(
        title=stage.target,
        records=items,
        arrays=arrays,
        compute=lambda batches: reader(dataset).rows(
            root,
            [items[batch.start] for batch in batches],
            layout,
            entry.work / "scratch",
            worker.threads,
        ),
        scratch_bytes=largest_file * sum(4 * math.prod(shape) for shape, _ in arrays.values()),
    )


def build(worker: Worker, stage: Stage, entry: Entry) -> dict[str, Any]:
    index, spec = worker.inputs(stage)["index"], rows(worker, stage, entry)
    summary = RowCache(entry, spec).build()
    try:
        locate(index, worker.threads)
    except UserError:  # a file changed while it was being read
        shutil.rmtree(entry.work)
        raise
    files.copy(index.file("layout.json"), entry.folder / "layout.json")
    shown = RowFile.npy(entry.folder / f"{next(iter(spec.arrays))}.npy")[
        sheets.spread(len(spec.records), 12)
    ]
    pictures = (
        shown if shown.dtype.kind == "u" else heatmaps.colour(shown.reshape(-1, *shown.shape[2:]))
    )
    sheets.save(
        entry.folder / "sheet.png",
        sheets.grid(pictures, max(min(1600 // pictures.shape[2], 12), 1)),
    )
    return summary
