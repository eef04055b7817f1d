"""The backbone run once over a split, on batches that threads decode."""

import contextlib
import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trainmake.artifact.digest import value_hash
from trainmake.cache.spec import RowSpec
from trainmake.data import decode, decoding
from trainmake.data.index import Item
from trainmake.data.rows import Array, Outcome
from trainmake.errors import UserError
from trainmake.pipeline import userfiles
from trainmake.pipeline.worker import Worker

if TYPE_CHECKING:
    from trainmake.compute.hardware import Hardware
    from trainmake.stages.features.backbone import Backbone
    from trainmake.stages.features.stage import Features


class Extraction:
    def __init__(self, worker: Worker, stage: "Features") -> None:
        self.worker = worker
        self.stage = stage
        if stage.classifier:
            stage.index.require_labels(worker.result(stage.index).meta, stage.classifier)
        self.inputs = worker.inputs(stage)
        wanted = worker.wanted(stage)
        network = {name: read.files for name, read in wanted.inputs.items() if name != "index"}
        self.family = worker.facts["family"] = value_hash(
            [stage.kind, stage.version, {**wanted.settings, "split": None}, network]
        )

    @functools.cached_property
    def items(self) -> list[Item]:
        everything = self.inputs["index"].lines("items.jsonl")
        return [item for item in everything if item["split"] == self.stage.settings["split"]]

    @functools.cached_property
    def loaded(self) -> tuple["Backbone", "Hardware"]:
        from trainmake.compute import threads
        from trainmake.stages.features import backbone

        threads.keep_freed_memory()
        settings, hardware = self.stage.settings, self.worker.hardware(self.stage)
        with contextlib.ExitStack() as held:
            paths = {
                name: held.enter_context(userfiles.opened(result, self.worker.threads))
                for name, result in self.inputs.items()
                if name != "index"
            }
            if "factory" in settings:
                found = backbone.from_file(
                    paths["backbone"], settings["factory"], paths.get("weights")
                )
            else:
                found = backbone.from_folder(
                    paths["backbone"],
                    settings["resolution"],
                    hardware,
                    remote_code=self.stage.remote_code,
                )
        found.module.to(hardware.device)
        return found, hardware

    def about(self) -> dict[str, Any]:
        """The backbone's facts are kept, so that a job with no rows to compute need not load it."""
        if (about := (pin := self.worker.store.pin("backbone", self.family)).get()) is None:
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
        for outcomes in decoding.decoded(
            self.stage.index.root(),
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

    def rows(self) -> RowSpec:
        return RowSpec(
            title=self.stage.target,
            records=self.items,
            arrays={"pooled": ((self.about()["width"],), "float16")},
            compute=self.compute,
            batch=self.stage.settings["batch"],
            block_items=32,
            family=self.family,
            content=lambda position: decoding.content(self.items[position]),
            cautions=decoding.CAUTIONS,
            max_skipped=self.stage.max_skipped,
            population=self.inputs["index"].meta.summary["n_items"],
        )
