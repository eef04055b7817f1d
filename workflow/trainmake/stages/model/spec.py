"""What the config says of one model, which its training, teacher and export stages all need."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trainmake.artifact.publish import Result
from trainmake.config.models import ModelSettings, TrainedSettings
from trainmake.datasets.base import Dataset, PictureDataset
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.learning import WEIGHT_KEYS
from trainmake.pipeline.learnt import Leak, Learnt
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.settings import is_code
from trainmake.stages.index import Index
from trainmake.tasks.registry import TASKS, task_named
from trainmake.userfiles import recorded, usercode

if TYPE_CHECKING:
    from trainmake.compute.hardware import Hardware
    from trainmake.decoders.photos import Photos
    from trainmake.recipes.base import Recipe

_INPUT_KEYS = (
    *("data", "features", "distance_features", "teacher"),
    *("weights", "revision", "init_from", "files", "checked"),
)
"""Keys that name an input. A fingerprint has the input's content instead of the key's value."""
_INERT_KEYS = (
    *("export", "phases", "chunk_steps", "save_seconds", "activation_checkpointing"),
    *("residence", "nodes", "processes", "accumulate"),
)
"""Keys left out of the fingerprinted settings: other stages hold them, or they only suit the machine."""


def without_file(reference: str) -> str:
    """Turn `file.py:name` into `:name`, since a file is known by its content and not by its path."""
    return ":" + reference.rpartition(":")[2] if is_code(reference) else reference


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    name: str
    settings: ModelSettings
    seed: int
    dataset_name: str | None
    dataset: Dataset | None
    index: Index | None
    task: str | None
    implementation: str
    inputs: Mapping[str, Stage]
    """The stages that the model's recipe needs."""

    @classmethod
    def of(cls, graph: Graph, name: str) -> ModelSpec:
        config, settings = graph.config, graph.config.models[name]
        dataset = settings.dataset(config)
        return cls(
            name=name,
            settings=settings,
            seed=config.seed if settings.seed is None else settings.seed,
            dataset_name=dataset,
            dataset=config.datasets[dataset] if dataset else None,
            index=graph.job(Index, dataset) if dataset else None,
            task=settings.task_name(config),
            implementation=settings.implementation(config),
            inputs=graph.needs(settings.needs(config), f"models.{name}"),
        )

    @property
    def recipe_name(self) -> str:
        return without_file(self.settings.recipe)

    def fingerprinted(self, *, finished: bool) -> dict[str, Any]:
        """Return the model's settings for a fingerprint, without those of its phases and exports."""
        model = self.settings
        left_out = [*_INPUT_KEYS, *_INERT_KEYS, *model.export_keys, "seed", "grid"]
        if not finished:
            left_out += model.finishing_keys
        if isinstance(model, TrainedSettings):
            left_out += model.phase_type.model_fields
        settings = model.without(left_out)
        settings |= model.fitted_for_exports() if finished else {}
        settings["recipe_version"] = model.version
        for key in ("recipe", "network"):
            if settings.get(key):
                settings[key] = without_file(settings[key])
        if "pretrained" in self.inputs:
            del settings["network"]  # the network's files identify it, not its name
        if self.dataset:
            settings |= self.dataset.only(*self.dataset.scoring_keys)
        return settings if model.given else settings | {"seed": self.seed}

    def photos(self, worker: Worker) -> Photos | None:
        from trainmake.decoders.photos import Photos

        index = self.index
        if not index or not isinstance(index.dataset, PictureDataset):
            return None
        return Photos(
            index.root,
            lambda: worker.result(index).lines("items.jsonl"),
            index.dataset.decoding(),
            worker.threads,
        )

    def _ancestors(self) -> Iterator[Stage]:
        return (each for stage in self.inputs.values() for each in stage.lineage())

    def inherits_weights(self) -> bool:
        """Whether the model, or one that it learns from, starts from weights that may have seen its data."""
        starts = (
            each.inputs.keys() & WEIGHT_KEYS
            for each in self._ancestors()
            if each.kind in ("train", "model")
        )
        model = self.settings
        is_warm = model.given or (isinstance(model, TrainedSettings) and model.init_from)
        return bool(self.index and (is_warm or any(starts)))

    def leak(self, worker: Worker, learnt: Callable[[], Learnt]) -> Leak:
        """Return the held-out items that must be left out of the model's scores."""
        index = worker.result(self.index) if self.index else None
        # A backbone's own `weights` may be those of a model that was trained here.
        has_weights = any("weights" in each.inputs for each in self._ancestors())
        counts = ("n_duplicates", "n_twins", "n_shared_scenes")
        has_copies = index and any(map(index.meta.summary.get, counts))
        if not index or not (self.inherits_weights() or has_weights or has_copies):
            return Leak()
        return Leak.of(list(index.lines("items.jsonl")), learnt())

    def open(
        self, worker: Worker, stage: Stage, hardware: Hardware, leak: Leak | None = None
    ) -> Recipe:
        """Construct the model's recipe with the inputs of `stage`, and without the items of `leak`."""
        if self.index and TASKS[self.task].on_photos:
            self.index.require_targets(worker.result(self.index), self.name)
        return self.with_inputs(worker, worker.inputs(stage), hardware, leak)

    def with_inputs(
        self,
        worker: Worker,
        inputs: Mapping[str, Result],
        hardware: Hardware,
        leak: Leak | None = None,
    ) -> Recipe:
        from trainmake.recipes.base import Context, PhotoRecipe, Recipe

        for result in (result for key, result in inputs.items() if key.startswith("files.")):
            with recorded.guarded(result, worker.threads) as guard:
                worker.guards.append(guard)
        context = Context(
            name=self.name,
            settings=self.settings,
            seed=self.seed,
            dataset=self.dataset,
            inputs=inputs,
            opened=lambda key: recorded.opened(inputs[key], worker.threads),
            hardware=hardware,
            photos=self.photos(worker),
            task=task_named(self.task),
            learnt=leak.keys if leak else (),
        )
        if not is_code(self.implementation):
            return pkgutil.resolve_name(self.implementation)(context)
        with context.opened("recipe") as path:
            kind = usercode.load(path, self.implementation.rpartition(":")[2])
        wanted = PhotoRecipe if TASKS[self.task].on_photos else Recipe
        if not (isinstance(kind, type) and issubclass(kind, wanted)):
            raise UserError(
                f"{self.implementation} must be a subclass of trainmake.recipes.base.{wanted.__name__}."
            )
        return kind(context)
