"""An anomaly model's trunk, run once over every photo of its dataset."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import torch

from trainmake.cache import passes
from trainmake.cache.spec import RowSpec, recorded_keys
from trainmake.compute import hardware, threads
from trainmake.compute.pool import ordered_map
from trainmake.decoders import imagefile, loader
from trainmake.errors import UserError
from trainmake.export import runner
from trainmake.pipeline.worker import Worker
from trainmake.recipes.anomaly import sizing
from trainmake.recipes.backbones.patches import PatchEmbedding, PatchTrunk
from trainmake.recipes.base import to_unit
from trainmake.tables import canvas
from trainmake.tables.rows import Array, Outcome
from trainmake.targets.masks import MaskTarget
from trainmake.tasks.anomaly import condition
from trainmake.userfiles import recorded

if TYPE_CHECKING:
    from trainmake.stages.patches.stage import Patches

_BATCH, _THUMBNAIL = 8, 32


class PatchExtraction:
    def __init__(self, worker: Worker, stage: "Patches") -> None:
        self._worker, self._stage, self._inputs = worker, stage, worker.inputs(stage)
        stage.index.require_targets(self._inputs["index"], stage.name)
        self._items = list(self._inputs["index"].lines("items.jsonl"))
        size = stage.model.image_size or sizing.suitable_sides(
            loader.sample_sizes(stage.index.root(), self._items)
        )
        self._how = imagefile.Preprocessing.of_cache(
            stage.settings | {"size": canvas.recorded(size)}
        )
        network = worker.wanted(stage).inputs["pretrained"].files
        self._family = stage.family(worker, network, self._how.size)

    @cached_property
    def _loaded(self) -> tuple[PatchTrunk, torch.device]:
        threads.keep_freed_memory()
        found = self._worker.hardware(self._stage)
        with recorded.opened(self._inputs["pretrained"], self._worker.threads) as folder:
            trunk = PatchTrunk.load(folder, self._how.size, self._stage.model.stages)
        return trunk.to(found.device).to(memory_format=found.layout), found.device

    def _patches(self, pictures: list[Array]) -> Array:
        """Return (B,h,w,D) float16 for B pictures of (H,W,3) uint8."""
        trunk, device = self._loaded
        with torch.inference_mode():
            maps = trunk(to_unit(torch.from_numpy(np.stack(pictures)).to(device)))
            return PatchEmbedding(trunk)(*maps).half().cpu().numpy()

    @cached_property
    def about(self) -> dict[str, Any]:
        """The rows' facts. They are saved, so a job with no rows to compute need not load the network."""
        pin = self._worker.store.pin("patches", self._family)
        if pin.get() is None:
            run = partial(
                self._patches, [np.zeros((*canvas.sides(self._how.size)[::-1], 3), np.uint8)]
            )
            pin.set(
                {
                    "size": self._how.size,
                    "shape": run().shape[1:],
                    "latency_ms": round(runner.latency_ms(run), 1),
                }
            )
        return dict(pin.get())

    def _outcomes(self, decoded: list[Outcome]) -> list[Outcome]:
        pictures = [each.values["images"] for each in decoded if not each.reason]
        found = (
            passes.independently(self._patches, pictures, _BATCH, self._loaded[1].type)
            if pictures
            else []
        )
        if not all(np.isfinite(each).all() for each in found):
            raise UserError(
                f"{self._stage.target}: the network gives values that are not finite. Check its weights."
            )
        rows = (
            {
                "patches": patches,
                "thumbnail": cv2.resize(picture, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA),
            }
            for patches, picture in zip(found, pictures, strict=True)
        )
        return [each if each.reason else Outcome(next(rows), notes=each.notes) for each in decoded]

    def compute(self, positions: Sequence[int]) -> Iterator[Outcome]:
        count = self._worker.threads
        groups = ([self._items[n] for n in batch] for batch in passes.in_batches(positions, _BATCH))
        decoded = loader.decoded(self._stage.index.root(), groups, self._how, count)
        if self._loaded[1].type != "cpu":
            yield from itertools.chain.from_iterable(map(self._outcomes, decoded))
            return
        with hardware.one_thread_each():
            yield from itertools.chain.from_iterable(ordered_map(self._outcomes, decoded, count))

    def rows(self) -> RowSpec:
        layout = self._inputs["index"].json("layout.json")
        masks = MaskTarget(layout)
        records = [
            {**each, masks.key: masks.canonical(each)} if masks.has(each) else each
            for each in condition.with_marks(self._items, layout)
        ]
        return RowSpec(
            title=self._stage.target,
            records=records,
            recorded=(*recorded_keys(), masks.key, condition.MARKED),
            arrays={
                "patches": (tuple(self.about["shape"]), "float16"),
                "thumbnail": ((_THUMBNAIL, _THUMBNAIL, 3), "uint8"),
            },
            compute=self.compute,
            block_items=64,
            family=self._family,
            content=lambda position: loader.content(self._items[position]),
            cautions=loader.CAUTIONS,
            max_skipped=self._stage.max_skipped,
        )
