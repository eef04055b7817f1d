"""One model's chain on a small sample, timed and scaled up to the whole dataset.

`trainmake check` runs this in a process of its own, with TRAINMAKE_TRIAL naming a scratch folder that
stands in for results/. Its indexes.json says where each real index and its data are.
"""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.stage import RESULTS, Stage
from trainmake.artifact.store import Entry
from trainmake.cache.engine import RowCache
from trainmake.cache.spec import RowSpec
from trainmake.config.models import TrainedSettings
from trainmake.data.rows import Outcome
from trainmake.data.sheets import spread
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.jobs import dispatch
from trainmake.pipeline.jobs.recipe import open_recipe
from trainmake.pipeline.jobs.source import origin
from trainmake.pipeline.jobs.worker import Worker
from trainmake.pipeline.plan import Plan, validate
from trainmake.pipeline.targets import Targets
from trainmake.train.batches import Batches
from trainmake.train.step import Stepper

_SAMPLE = {"train": 12, "val": 4}
_READ_BYTES_A_SECOND = 60e6
_TIMED_SECONDS = 2.0


class Trial:
    def __init__(self, plan: Plan, threads: int) -> None:
        self.real = Graph(plan)
        self.start_up = time.time() - psutil.Process().create_time()
        raw = plan.config.model_dump(mode="json")
        for name, model in plan.config.models.items():
            if isinstance(model, TrainedSettings):
                raw["models"][name] |= {
                    "phases": [model.phase_values()[0] | {"steps": 1}],
                    "init_from": None,
                    "compile": False,
                }
        self.indexes = {}
        for name, places in files.read_json(RESULTS / "indexes.json").items():
            meta, dataset = Meta.read(Path(places["index"], "meta.json")), raw["datasets"][name]
            assert meta is not None
            meta.inputs["data"].path = dataset["path"] = places["data"]
            self.indexes[name] = Result(Path(places["index"]), meta)
            if "max_skipped" in dataset:
                dataset["max_skipped"] = 1
        self.worker = Worker(
            Graph(Plan(validate(raw), dict(plan.watched), dict(plan.missing))), threads
        )

    def estimate(self, name: str) -> dict[str, dict[str, float]]:
        """Seconds and bytes for each stage that the model needs."""
        costs = {}
        for stage in self.worker.graph.model(name).lineage():
            if stage.kind == "index":
                self._sample_index(stage)
            elif stage.kind != "train":
                if stage.kind == "samples":
                    self._stand_in_samples(stage)
                else:
                    dispatch.build(self.worker, stage)
                costs[stage.target] = self._scaled(stage)
        return costs

    def _sample_index(self, stage: Stage) -> None:
        index, chosen = self.indexes[stage.args["dataset"]], []
        for split, count in _SAMPLE.items():
            items = [
                item
                for item in index.lines("items.jsonl")
                if item["split"] == split and item["sha256"]
            ]
            items = [item for item in items if "label" in item] or items
            chosen += [items[place] for place in spread(len(items), count)]

        def write(entry: Entry) -> dict[str, Any]:
            files.write_lines(entry.folder / "items.jsonl", chosen)
            for name in ("layout.json", "files.jsonl"):
                files.copy(index.file(name), entry.folder / name)
            return index.meta.summary

        self.worker.produce(stage, index.meta, write)

    def _stand_in_samples(self, stage: Stage) -> None:
        """Random rows of the real shapes: any row of a `.mat` file can take inflating all of it."""
        index, random = self.worker.inputs(stage)["index"], np.random.default_rng(0)
        arrays = {
            name: (tuple(array["shape"]), array["dtype"])
            for name, array in index.json("layout.json")["arrays"].items()
        }

        def compute(batches: Sequence[range]) -> Iterator[Outcome]:
            return (
                Outcome(
                    {
                        name: random.random(shape) * (255 if dtype == "uint8" else 1)
                        for name, (shape, dtype) in arrays.items()
                    }
                )
                for _ in batches
            )

        def write(entry: Entry) -> dict[str, Any]:
            files.copy(index.file("layout.json"), entry.folder / "layout.json")
            return RowCache(
                entry,
                RowSpec(
                    title=stage.target,
                    records=list(index.lines("items.jsonl")),
                    arrays=arrays,
                    compute=compute,
                ),
            ).build()

        self.worker.produce(stage, self.worker.record(stage), write)

    def _scaled(self, stage: Stage) -> dict[str, float]:
        meta, config = Meta.read(stage.meta_path), self.real.config
        assert meta is not None
        size = sum(record.bytes for name, record in meta.files.items() if not name.endswith(".png"))
        if stage.kind == "source":
            return {"seconds": 1, "bytes": size}
        counts = self.indexes[
            stage.args.get("dataset") or config.models[stage.args["model"]].dataset(config)
        ].meta.summary
        if stage.kind == "model":
            return self._training(stage, counts, size)
        rows = counts[f"n_{stage.settings.get('split', 'items')}"]
        scale = rows / max(meta.summary["n_rows"], 1)
        if stage.kind == "images":
            return {"seconds": 1 + self._decode_seconds(stage) * rows, "bytes": size * scale}
        if stage.kind == "samples":
            return {"seconds": 1 + size * scale / _READ_BYTES_A_SECOND, "bytes": size * scale}
        cost = (
            meta.summary
            if stage.kind == "features"
            else self.worker.inputs(stage)["model"].meta.summary
        )
        return {"seconds": self.start_up + cost["latency_ms"] / 1000 * rows, "bytes": size * scale}

    def _decode_seconds(self, stage: Stage) -> float:
        from trainmake.data import decode, pictures

        index, start = self.worker.inputs(stage)["index"], time.perf_counter()
        groups = [[item] for item in index.lines("items.jsonl") if "row" not in item]
        list(
            pictures.decoded(
                origin(index.meta),
                groups,
                decode.Preprocessing(**stage.settings),
                self.worker.threads,
            )
        )
        return (time.perf_counter() - start) / max(len(groups), 1)

    def _training(self, stage: Stage, counts: dict[str, Any], size: int) -> dict[str, float]:
        name = stage.args["model"]
        settings, summary = self.real.config.models[name], Result.of(stage)
        assert summary is not None
        validation = summary.meta.summary["latency_ms"] / 1000 * counts["n_val"]
        jobs = len(Targets(self.real).chunks(name)) + 1 + len(settings.export.formats)
        seconds = jobs * (self.start_up + 1) + validation
        for phase in settings.plan_phases():
            assert stage.after is not None
            recipe = open_recipe(self.worker, stage.after, self.worker.hardware(stage.after))
            table, batch = recipe.training_rows(phase), min(phase.batch, counts["n_train"])
            batches = Batches(
                table.subset([n % len(table) for n in range(batch)]),
                batch,
                [0],
                recipe.hardware.device,
            )
            stepper, times = Stepper(recipe, recipe.network().train(), phase, [0]), list[float]()
            while len(times) < 2 or sum(times[1:]) < _TIMED_SECONDS:
                start = time.perf_counter()
                float(stepper(0, batches[0])["loss"])
                times.append(time.perf_counter() - start)
            seconds += (
                phase.steps * float(np.median(times[1:]))
                + math.ceil(phase.steps / phase.val_steps) * validation
            )
        # Each phase keeps two checkpoints of four copies of the weights, and its last and best.
        weights = summary.meta.files["model.safetensors"].bytes
        return {
            "seconds": seconds,
            "bytes": 2 * size
            + weights * (10 * len(settings.plan_phases()) + 2 * len(settings.export.formats)),
        }
