"""Pooled features: the backbone run once over a split, on batches that threads decode."""

import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry, Pin
from trainmake.cache.engine import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.config.datasets import Pictures
from trainmake.data.rows import Array, Outcome
from trainmake.errors import UserError
from trainmake.pipeline.jobs.index import root_of
from trainmake.pipeline.jobs.source import locate
from trainmake.pipeline.jobs.worker import Worker

if TYPE_CHECKING:
    from trainmake.compute.hardware import Hardware
    from trainmake.recipes.backbone import Backbone


class _Extraction:
    def __init__(self, worker: Worker, stage: Stage) -> None:
        self.worker, self.stage, self.inputs = worker, stage, worker.inputs(stage)
        dataset = worker.graph.config.datasets[stage.args["dataset"]]
        assert isinstance(dataset, Pictures)
        self.dataset = dataset
        self.items = [
            item
            for item in self.inputs["index"].lines("items.jsonl")
            if item["split"] == stage.settings["split"]
        ]
        record = worker.record(stage)
        network = {name: read.files for name, read in record.inputs.items() if name != "index"}
        self.family = worker.facts["family"] = value_hash(
            [stage.kind, stage.version, {**record.settings, "split": None}, network]
        )

    @functools.cached_property
    def loaded(self) -> tuple["Backbone", "Hardware"]:
        from trainmake.compute import threads
        from trainmake.recipes import backbone

        threads.keep_freed_memory()
        settings, hardware = self.stage.settings, self.worker.hardware(self.stage)
        paths = {
            name: locate(result, self.worker.threads)
            for name, result in self.inputs.items()
            if name != "index"
        }
        if "factory" in settings:
            found = backbone.from_file(paths["backbone"], settings["factory"], paths.get("weights"))
        else:
            remote_code = self.worker.graph.config.features[
                self.stage.args["name"]
            ].trust_remote_code
            found = backbone.from_folder(
                paths["backbone"], settings["resolution"], hardware, remote_code=remote_code
            )
        found.module.to(hardware.device)
        return found, hardware

    def about(self) -> dict[str, Any]:
        """The backbone's facts are kept, so that a job with no rows to compute need not load it."""
        if (about := (pin := Pin(["backbone", self.family])).get()) is None:
            import torch

            (backbone, hardware), side = self.loaded, self.stage.settings["resolution"]
            blank = torch.zeros((1, side, side, 3), dtype=torch.uint8, device=hardware.device)
            with torch.inference_mode(), hardware.autocast():
                _, patches, width = backbone.tokens(backbone.normalise(blank)).shape
            start = time.perf_counter()
            backbone.pooled(blank, hardware).cpu()
            about = {
                "latency_ms": round(1000 * (time.perf_counter() - start), 1),
                "width": width,
                "grid": [math.isqrt(patches)] * 2,
            }
            about |= {
                "parameters": sum(p.numel() for p in backbone.module.parameters()),
                "protocol": backbone.protocol(side),
            }
            pin.set(about)
        return dict(about)

    def compute(self, batches: Sequence[range]) -> Iterator[Outcome]:
        from trainmake.data import decode, pictures
        from trainmake.train.batches import to_batch

        (backbone, hardware), settings = self.loaded, self.stage.settings
        how = decode.Preprocessing(
            fit="squash",
            size=settings["resolution"],
            resample="bicubic",
            background=settings["background"],
            max_pixels=settings["max_pixels"],
        )
        groups = (self.items[batch.start : batch.stop] for batch in batches)
        for outcomes in pictures.decoded(
            root_of(self.dataset),
            groups,
            how,
            self.worker.threads,
            in_turns=hardware.device.type == "cpu",
        ):
            pooled: Array = np.empty(0)
            if pixels := [
                outcome.values["images"] for outcome in outcomes if outcome.reason is None
            ]:
                pooled = (
                    backbone.pooled(
                        to_batch({"images": np.stack(pixels)}, hardware.device)["images"], hardware
                    )
                    .cpu()
                    .numpy()
                )
            if not np.isfinite(pooled).all():
                raise UserError(
                    f"{self.stage.target}: the backbone gives values that are not finite. Check its weights, or set `precision: fp32`."
                )
            vectors = iter(pooled)
            yield from (
                outcome
                if outcome.reason
                else Outcome({"pooled": next(vectors)}, notes=outcome.notes)
                for outcome in outcomes
            )

    def spec(self) -> RowSpec:
        return RowSpec(
            title=self.stage.target,
            records=self.items,
            arrays={"pooled": ((self.about()["width"],), "float16")},
            compute=self.compute,
            batch=self.stage.settings["batch"],
            block_items=32,
            family=self.family,
            content=lambda position: (
                f"{self.items[position]['sha256']}:{self.items[position].get('row')}"
            ),
            max_skipped=self.dataset.max_skipped,
            population=self.inputs["index"].meta.summary["n_items"],
        )


def rows(worker: Worker, stage: Stage, entry: Entry) -> RowSpec:
    return _Extraction(worker, stage).spec()


def build(worker: Worker, stage: Stage, entry: Entry) -> dict[str, Any]:
    extraction = _Extraction(worker, stage)
    counts = RowCache(entry, extraction.spec()).build()
    files.write_json(
        entry.folder / "img_ids.json",
        [row["id"] for row in files.read_lines(entry.folder / "rows.jsonl")],
    )
    files.copy(extraction.inputs["index"].file("layout.json"), entry.folder / "layout.json")
    origin = extraction.inputs["backbone"].meta
    backbone = {"backbone": origin.inputs["data"].path, "revision": origin.settings.get("revision")}
    return {
        "n_images": counts["n_rows"],
        "n_unreadable": counts["n_skipped"],
        **counts,
        **extraction.about(),
        **backbone,
    }
