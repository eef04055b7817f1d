"""The stages that a config describes. Building them reads no data and imports no torch."""

import functools
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from trainmake.artifact.digest import value_hash
from trainmake.artifact.stage import Stage
from trainmake.config.datasets import Teacher
from trainmake.config.models import SPLITS, Fit, Need, TrainedSettings
from trainmake.export.formats.registry import FORMATS
from trainmake.pipeline.plan import Plan, is_hub_name, source_key
from trainmake.settings import is_code

VERSIONS = {
    "index": 1,
    "source": 1,
    "images": 1,
    "samples": 1,
    "features": 1,
    "train": 1,
    "model": 1,
    "teacher": 1,
    "tensor": 1,
    "export": 1,
}
"""Snakemake cannot see an edit to the package: raise a stage's version when its bytes change."""

# Keys that name an input, whose content stands in for them, or that cannot change a result.
_NOT_IN_FINGERPRINT = (
    *("data", "features", "teacher", "weights", "revision", "init_from"),
    *("export", "phases", "chunk_steps", "save_seconds", "activation_checkpointing"),
)
_SAMPLE_ARRAYS = {
    "dloc": ("features", "location", "offset_free"),
    "frames": ("frame", "hint", "state"),
}


def _stage(kind: str, target: str, **fields: Any) -> Stage:
    return Stage(kind=kind, version=VERSIONS[kind], target=target, **fields)


class Graph:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.config = plan, plan.config
        self.sources: dict[str, Stage] = {}
        for name in (
            "index",
            "images",
            "samples",
            "features",
            "phases",
            "model",
            "teacher",
            "tensor",
            "export",
        ):
            setattr(self, name, functools.cache(getattr(self, name)))

    def index(self, name: str) -> Stage:
        dataset = self.config.datasets[name]
        settings = dataset.only("kind", "val_fraction", "frame_stride", "train", "val") | {
            "demo": dataset.path is None
        }
        args = {"dataset": name, "key": f"datasets.{name}"}
        return _stage(
            "index",
            f"index/{name}",
            settings=settings,
            watches=self.plan.watch_dataset(name),
            content=("items.jsonl", "layout.json", "files.jsonl"),
            args=args,
        )

    def source(
        self, need: Need, place: str, revision: str | None = None, *, remote_code: bool = False
    ) -> Stage:
        """A user's weights or Python file, or a model on Hugging Face."""
        key, watches = source_key(need), self.plan.watch_source(need, place)
        hub = (
            {"hub": need.name, "revision": revision, "remote_code": remote_code}
            if is_hub_name(need)
            else {}
        )
        label = re.sub(r"[^A-Za-z0-9_-]+", "-", PurePath(key.removeprefix("source:")).name)[:40]
        name = f"{label}-{value_hash([key, hub])[:8]}"
        stage = _stage(
            "source",
            f"sources/{name}",
            settings=hub,
            watches=watches,
            content=("files.jsonl",),
            args={"need": need, "key": key, "place": place},
        )
        return self.sources.setdefault(name, stage)

    def _decoding(self, name: str) -> dict[str, Any]:
        return self.config.datasets[name].only("background", "max_pixels")

    def images(self, name: str, fit: Fit, size: int) -> Stage:
        settings = {"fit": fit, "size": size, **self._decoding(name)}
        return _stage(
            "images",
            f"images/{name}/{fit}{size}",
            settings=settings,
            inputs={"index": self.index(name)},
            content=("images.npy", "rows.jsonl", "layout.json"),
            args={"dataset": name},
        )

    def samples(self, name: str) -> Stage:
        arrays = [f"{array}.npy" for array in _SAMPLE_ARRAYS[self.config.datasets[name].kind]]
        return _stage(
            "samples",
            f"samples/{name}",
            settings={},
            inputs={"index": self.index(name)},
            content=(*arrays, "rows.jsonl", "layout.json"),
            args={"dataset": name},
        )

    def features(self, name: str, split: str) -> Stage:
        entry, place = self.config.features[name], f"features.{name}"
        own = is_code(entry.backbone)
        backbone = self.source(
            Need("code" if own else "hub", entry.backbone),
            f"{place}.backbone",
            entry.revision,
            remote_code=entry.trust_remote_code,
        )
        inputs = {"index": self.index(entry.data), "backbone": backbone}
        if entry.weights:
            inputs["weights"] = self.source(Need("weights", entry.weights), f"{place}.weights")
        settings = {
            "split": split,
            **entry.only("resolution", "batch"),
            "precision": self.config.precision,
            **self._decoding(entry.data),
        }
        if own:
            settings["factory"] = entry.backbone.rpartition(":")[2]
        args = {"dataset": entry.data, "name": name, "shards": entry.shards}
        return _stage(
            "features",
            f"features/{name}/{split}",
            settings=settings,
            inputs=inputs,
            content=("pooled.npy", "rows.jsonl", "layout.json"),
            args=args,
        )

    def needs(self, name: str) -> dict[str, Stage]:
        """A model's inputs. Features and a teacher's outputs come as `<key>_train` and `<key>_val`."""
        model, stages = self.config.models[name], {}
        for key, need in model.needs(self.config).items():
            if need.kind == "images":
                stages[key] = self.images(need.name, need.fit, need.size)
            elif need.kind == "samples":
                stages[key] = self.samples(need.name)
            elif need.kind in ("features", "teacher"):
                stages |= {
                    f"{key}_{split}": getattr(self, need.kind)(need.name, split) for split in SPLITS
                }
            else:
                stages[key] = self.source(
                    need, f"models.{name}.{key}", getattr(model, "revision", None)
                )
        return stages

    def _settings(self, name: str, *, finished: bool) -> dict[str, Any]:
        """A model's settings apart from those of its phases and its exports."""
        model = self.config.models[name]
        left_out = [
            *_NOT_IN_FINGERPRINT,
            *model.export_keys,
            *(() if finished else model.finishing_keys),
        ]
        if isinstance(model, TrainedSettings):
            left_out += model.phase_type.model_fields
        settings: dict[str, Any] = model.fingerprinted(without=left_out) | {
            "recipe_version": model.version
        }
        for key in ("recipe", "network"):
            if is_code(settings.get(key) or ""):
                settings[key] = ":" + settings[key].rpartition(":")[2]
        if dataset := model.dataset(self.config):
            settings |= self.config.datasets[dataset].only("metres_per_pixel")
        return settings if model.given else settings | {"seed": self.config.seed}

    def phases(self, name: str) -> list[Stage]:
        model, stages, first_step = self.config.models[name], list[Stage](), 0
        for number, phase in enumerate(model.plan_phases()):
            inputs = self.needs(name)
            if number == 0 and isinstance(model, TrainedSettings) and model.init_from:
                inputs["init_from"] = self.source(
                    Need("weights", model.init_from), f"models.{name}.init_from"
                )
            settings = (
                self._settings(name, finished=False)
                | phase.fingerprinted()
                | {"precision": self.config.precision}
            )
            args = {"model": name, "number": number, "first_step": first_step}
            stages.append(
                _stage(
                    "train",
                    f"models/{name}/phases/{number}",
                    settings=settings,
                    inputs=inputs,
                    after=stages[-1] if stages else None,
                    args=args,
                )
            )
            first_step += phase.steps
        return stages

    def model(self, name: str) -> Stage:
        model, phases = self.config.models[name], self.phases(name)
        settings = self._settings(name, finished=True)
        if phases:
            settings["phases"] = [phase.fingerprinted() for phase in model.plan_phases()]
        return _stage(
            "model",
            f"models/{name}",
            settings=settings,
            inputs=self.needs(name),
            after=phases[-1] if phases else None,
            content=model.network_files,
            args={"model": name},
        )

    def _finished(self, name: str) -> dict[str, Stage]:
        """What it takes to run a finished model on its data."""
        return {key: stage for key, stage in self.needs(name).items() if key != "weights"} | {
            "model": self.model(name)
        }

    def teacher(self, name: str, split: str) -> Stage:
        entry = self.config.teachers.get(name) or Teacher()
        settings = {
            "split": split,
            **entry.fingerprinted(without=["shards"]),
            "model": self._settings(name, finished=True),
        }
        return _stage(
            "teacher",
            f"teachers/{name}/{split}",
            settings=settings,
            inputs=self._finished(name),
            content=("outputs.npy", "rows.jsonl"),
            args={"model": name, "shards": entry.shards},
        )

    def tensor(self, name: str, split: str) -> Stage:
        return _stage(
            "tensor",
            f"teachers/{name}/{split}/outputs.pt",
            settings={},
            inputs={"outputs": self.teacher(name, split)},
            single_file=True,
        )

    def export(self, name: str, kind: str) -> Stage:
        model = self.config.models[name]
        settings = {
            "format": kind,
            **FORMATS[kind].limits(model.export),
            **model.only(*model.export_keys),
            "model": self._settings(name, finished=True),
        }
        if dataset := model.dataset(self.config):  # it is in the file's preprocessing
            settings |= self.config.datasets[dataset].only("background")
        return _stage(
            "export",
            f"{name}.{kind}",
            settings=settings,
            inputs=self._finished(name),
            single_file=True,
            args={"model": name},
        )

    def exports(self) -> list[Stage]:
        return [
            self.export(name, kind)
            for name, model in self.config.models.items()
            for kind in model.export.formats
        ]

    def teachers(self) -> list[Stage]:
        """Those that are listed, and those that a student needs."""
        needs = [
            need
            for model in self.config.models.values()
            for need in model.needs(self.config).values()
        ]
        names = dict.fromkeys(
            [*self.config.teachers, *(need.name for need in needs if need.kind == "teacher")]
        )
        return [self.teacher(name, split) for name in names for split in SPLITS]

    def stages(self) -> Iterator[Stage]:
        """Every stage that the config names, each after its inputs."""
        ends = [
            *map(self.index, self.config.datasets),
            *(self.features(name, split) for name in self.config.features for split in SPLITS),
            *map(self.model, self.config.models),
            *self.teachers(),
            *self.exports(),
        ]
        return iter(dict.fromkeys(stage for end in ends for stage in end.lineage()))
