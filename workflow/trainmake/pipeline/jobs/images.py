"""The image cache: each picture decoded once, at one fit and size."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.cache.engine import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.config.datasets import Pictures
from trainmake.data import sheets
from trainmake.data.rows import Outcome, RowFile
from trainmake.data.threads import shared_out
from trainmake.pipeline.jobs.index import root_of
from trainmake.pipeline.jobs.worker import Worker

_TASK_ITEMS = 32


def build(worker: Worker, stage: Stage, entry: Entry) -> dict[str, Any]:
    index, dataset = (
        worker.inputs(stage)["index"],
        worker.graph.config.datasets[stage.args["dataset"]],
    )
    assert isinstance(dataset, Pictures)
    items, size = list(index.lines("items.jsonl")), stage.settings["size"]

    def compute(batches: Sequence[range]) -> Iterator[Outcome]:
        from trainmake.data import decode, pictures

        wanted = [items[batch.start] for batch in batches]
        # Video frames wait for a thread at full size.
        most = 1 if any("row" in item for item in wanted) else _TASK_ITEMS
        tasks = shared_out(wanted, worker.threads, most)
        return itertools.chain.from_iterable(
            pictures.decoded(
                root_of(dataset), tasks, decode.Preprocessing(**stage.settings), worker.threads
            )
        )

    worker.facts["family"] = value_hash([stage.kind, stage.version, stage.settings])
    spec = RowSpec(
        title=stage.target,
        records=items,
        arrays={"images": ((size, size, 3), "uint8")},
        compute=compute,
        family=worker.facts["family"],
        content=lambda position: f"{items[position]['sha256']}:{items[position].get('row')}",
        max_skipped=dataset.max_skipped,
    )
    summary = {
        "n_small": 0,
        "n_duplicates": index.meta.summary["n_duplicates"],
        **RowCache(entry, spec).build(),
    }
    if dark := summary.get("n_low_bits"):
        console.warn(
            f"{stage.target}: {dark} 16-bit images use only their low bits, so they are nearly black. Scale them to the full range."
        )
    files.copy(index.file("layout.json"), entry.folder / "layout.json")
    images = RowFile.npy(entry.folder / "images.npy")
    shown = images[sheets.spread(images.shape[0], 96)][:, :: -(-size // 128), :: -(-size // 128)]
    sheets.save(entry.folder / "sheet.png", sheets.grid(shown, 12))
    return summary
