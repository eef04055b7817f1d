"""The backbone run once over a split, on batches that threads decode."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from trainmake import console
from trainmake.cache import passes
from trainmake.cache.spec import RowSpec
from trainmake.compute.pool import ordered_map
from trainmake.decoders import loader
from trainmake.errors import UserError
from trainmake.pipeline.worker import Worker
from trainmake.tables.index import Item
from trainmake.tables.rows import Array, Outcome
from trainmake.userfiles import recorded

if TYPE_CHECKING:
    from trainmake.compute.hardware import Hardware
    from trainmake.recipes.backbones.backbone import Backbone
    from trainmake.stages.features.stage import Features

_Pooling = Callable[[list[Array]], Iterable[Array]]


class Extraction:
    def __init__(self, worker: Worker, stage: "Features") -> None:
        self.worker = worker
        self.stage = stage
        self.spec = stage.spec
        for model in stage.users:
            stage.index.require_targets(worker.result(stage.index), model)
        self.inputs = worker.inputs(stage)
        wanted = worker.wanted(stage)
        network = {name: read.files for name, read in wanted.inputs.items() if name != "index"}
        self.family = stage.family(worker, network)

    @cached_property
    def items(self) -> list[Item]:
        everything = self.inputs["index"].lines("items.jsonl")
        return [item for item in everything if item["split"] == self.stage.split]

    @cached_property
    def loaded(self) -> tuple["Backbone", "Hardware"]:
        from trainmake.compute import threads
        from trainmake.recipes.backbones import loading

        threads.keep_freed_memory()
        hardware = self.worker.hardware(self.stage)
        backbone = loading.of_features(
            self.spec,
            self.inputs,
            lambda key: recorded.opened(self.inputs[key], self.worker.threads),
        )
        is_built_in = not self.spec.trust_remote_code and hasattr(
            backbone.module, "set_attn_implementation"
        )
        if hardware.device.type == "cpu" and is_built_in and backbone.patch:
            from trainmake.recipes.backbones import cpu_kernels

            cpu_kernels.enable(backbone.module, hardware.precision)
        return backbone.to(hardware.device), hardware

    def _pooled(self, pictures: list[Array], *, rounded: bool = True) -> Array:
        """Return (B,D) features, `rounded` to float16, for B pictures of (S,S,3) uint8."""
        import torch

        from trainmake.recipes.base import to_unit
        from trainmake.train.batches import to_batch

        (backbone, hardware), pixels = self.loaded, np.stack(pictures)
        with torch.inference_mode():
            with hardware.autocast():
                tokens = backbone(to_unit(to_batch({"images": pixels}, hardware.device)["images"]))
            pooled = tokens.pooled(self.spec.pool)
            return (pooled.half() if rounded else pooled.float()).cpu().numpy()

    def about(self) -> dict[str, Any]:
        """Return the backbone's facts. They are saved, so a job with no rows to compute need not load it."""
        pin = self.worker.store.pin("backbone", self.family)
        about = pin.get()
        if about is None:
            from trainmake.recipes.backbones import loading

            (backbone, hardware), side = self.loaded, self.spec.resolution
            with hardware.autocast():
                patches = loading.trial_tokens(backbone, side).sequence().shape[1]
            backbone.warn_of_unseen_pixels(side, self.stage.target, "resolution")
            start = time.perf_counter()
            width = self._pooled([np.zeros((side, side, 3), np.uint8)]).shape[1]
            about = {
                "latency_ms": round(1000 * (time.perf_counter() - start), 1),
                "width": width,
                "grid": [math.isqrt(patches)] * 2,
                "parameters": sum(each.numel() for each in backbone.parameters()),
                "protocol": backbone.protocol(side, self.spec.pool),
            }
            pin.set(about)
        return dict(about)

    def compute(self, positions: Sequence[int]) -> Iterator[Outcome]:
        from trainmake.compute import hardware
        from trainmake.recipes.backbones import loading

        device, threads = self.loaded[1].device.type, self.worker.threads
        batches = passes.in_batches(positions, self.spec.batch)
        groups = ([self.items[position] for position in batch] for batch in batches)
        how = loading.resizing(self.spec)
        decoded = partial(loader.decoded, self.stage.index.root(), groups, how, threads)
        if device == "cpu" and self.spec.is_library_code:
            with hardware.one_thread_each():
                run = partial(self._outcomes, self._on_one_thread())
                yield from itertools.chain.from_iterable(ordered_map(run, decoded(), threads))
        else:
            pooling = partial(
                passes.independently, self._pooled, batch=self.spec.batch, device=device
            )
            for outcomes in decoded(in_turns=device == "cpu"):
                yield from self._outcomes(pooling, outcomes)

    def _on_one_thread(self) -> _Pooling:
        """Return the fastest pooling that keeps rows independent on this machine."""
        size, side = self.spec.batch, self.spec.resolution
        noise = np.random.default_rng(0).integers(0, 256, (size, side, side, 3), np.uint8)
        # Rounding to float16 would hide nearly every difference.
        if passes.ignores_places(partial(self._pooled, rounded=False), list(noise)):
            return partial(passes.padded, self._pooled, batch=size)
        console.detail(f"{self.stage.target}: each row gets a pass of its own on this processor")
        return partial(passes.independently, self._pooled, batch=size, device="cpu")

    def _outcomes(self, pooling: _Pooling, decoded: list[Outcome]) -> list[Outcome]:
        pixels = [each.values["images"] for each in decoded if each.reason is None]
        pooled = list(pooling(pixels)) if pixels else []
        if not all(np.isfinite(vector).all() for vector in pooled):
            raise UserError(
                f"{self.stage.target}: the backbone gives values that are not finite. Check its weights, or set `precision: fp32`."
            )
        vectors = iter(pooled)
        return [
            each if each.reason else Outcome({"pooled": next(vectors)}, notes=each.notes)
            for each in decoded
        ]

    def rows(self) -> RowSpec:
        return RowSpec(
            title=self.stage.target,
            records=self.items,
            arrays={"pooled": ((self.about()["width"],), "float16")},
            compute=self.compute,
            block_items=32,
            family=self.family,
            content=lambda position: loader.content(self.items[position]),
            cautions=loader.CAUTIONS,
            max_skipped=self.stage.max_skipped,
            population=self.inputs["index"].meta.summary["n_items"],
        )
