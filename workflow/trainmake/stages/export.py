"""An export: a finished model in one format, published only if it passes the gate's checks."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.artifact.store import Entry, Store
from trainmake.config.models import ExportSettings
from trainmake.config.schema import Config
from trainmake.errors import UserError, nearest
from trainmake.export.formats.base import Int8Format
from trainmake.export.formats.registry import FORMATS, formats_for
from trainmake.export.requirements import Requirements
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.learning import Learning
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.stages.model import verdict
from trainmake.stages.model.spec import ModelSpec
from trainmake.stages.model.stage import Model
from trainmake.tasks.registry import TASKS, higher_is_better

if TYPE_CHECKING:
    from torch import nn

    from trainmake.recipes.base import Recipe


def tagged_config(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude={"remote"})


def _resized_by_the_app(spec: ModelSpec) -> ModelSpec:
    """Return the model with `input: pixels` in place of `input: photo`."""
    if spec.settings.export.input != "photo":
        return spec
    export = spec.settings.export.model_copy(update={"input": "pixels"})
    return dataclasses.replace(spec, settings=spec.settings.model_copy(update={"export": export}))


class Export(Stage):
    kind = "export"
    version = 2
    pattern = PathPattern("{model}.{format}.meta.json")
    slow_imports = (*Model.slow_imports, "trainmake.export.gate", "onnx")

    def __init__(self, graph: Graph, name: str, ending: str, **more: object) -> None:
        super().__init__(graph, model=name, format=ending, **more)
        model = graph.job(Model, name)
        spec = model.spec
        known = formats_for(spec.settings)
        if ending not in known:
            raise UserError(f"{name} has no format '{ending}'. {nearest(ending, known)}")
        self.format = FORMATS[ending]
        self.spec = spec = spec if self.format.any_size else _resized_by_the_app(spec)
        options = () if self.format.part else spec.settings.export_options
        export = spec.settings.export
        self.inputs = (
            model.picture_inputs(graph) if export.takes_pictures else model.running_inputs()
        )
        self.bounds = {} if self.format.part else export.require
        """The scores that the file must reach."""
        has_int8 = any(isinstance(FORMATS[each], Int8Format) for each in export.formats)
        limits = export.only(*self.format.limit_keys)
        if isinstance(self.format, Int8Format) or not has_int8:
            limits |= export.only("max_size_mb")
        self._limits = ExportSettings(**limits)
        self.settings = {
            "format": ending,
            "max_size_mb": None,
            **limits,
            "require": self.bounds,
            **export.only(*options),
            **spec.settings.only(*spec.settings.export_keys),
            "model": spec.fingerprinted(finished=True),
        }
        if spec.dataset:  # the export's metadata includes these dataset settings
            self.settings |= spec.dataset.only("background", *spec.dataset.export_keys)
        self.mem_mb = model.mem_mb
        self._config = graph.config

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return graph.choices(Model) | {"format": one_of(FORMATS)}

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        models = graph.config.models.items()
        return [
            graph.job(cls, name, each) for name, model in models for each in model.export.formats
        ]

    @classmethod
    def optional(cls, graph: Graph) -> Iterable[Stage]:
        models = graph.config.models.items()
        return [graph.job(cls, name, each) for name, model in models for each in formats_for(model)]

    def run(self, worker: Worker) -> None:
        meta = self.produce(worker, worker.wanted(self))
        worker.store.pin("config", meta.fingerprint).set(tagged_config(self._config))

    def config_that_made_it(self, store: Store) -> Any:
        """Return the config under which the published file was last built, or None if that is not known."""
        meta = self.published()
        return meta and store.pin("config", meta.fingerprint).get()

    def missing_library(self) -> str | None:
        return self.format.missing_library()

    def box(self) -> tuple[str, str]:
        return self.format.name, self.spec.name

    def announcement(self) -> list[str]:
        meta = self.published()
        summary = meta.summary if meta else {}
        method = (
            f" by the int8 method '{summary['int8_method']}'"
            if summary.get("int8_passed_over")
            else ""
        )
        scores = f". Its own {verdict.scores(summary['scores'])}" if "scores" in summary else ""
        return [
            f"{self.path}: {console.size(self.path.stat().st_size)}{method}, passed its checks{scores}",
            *(
                f"{self.path}: {line}"
                for line in [*verdict.decisions(summary.get("scores", {}))][:1]
            ),
            *(f"{self.path}: {remark}" for remark in (self.remarks(summary) if summary else ())),
            *(f"warning: {self.path}: {warning}" for warning in summary.get("warnings", ())),
        ]

    def remarks(self, summary: Summary) -> list[str]:
        """Return what the developer of an app should know about the file."""
        remarks = self.format.remarks(summary)
        if self.spec.settings.export.input != self._config.models[self.spec.name].export.input:
            remarks.append(
                "this format has fixed shapes, so the file takes pixels, and the app must resize each photo itself"
            )
        return remarks

    def _requirements(self, recipe: Recipe) -> Requirements | None:
        if not self.bounds:
            return None
        model = recipe.context.inputs["model"].meta.summary
        directions = TASKS[self.spec.task].scores
        if not directions and "metric" in model:
            name = model["metric"].removeprefix("val_")
            directions = {name: higher_is_better(model)}
        return Requirements(bounds=self.bounds, higher_is_better=directions, model=model)

    def build(self, worker: Worker, entry: Entry) -> Summary:
        import torch

        from trainmake.compute.hardware import CPU
        from trainmake.compute.seeding import seed_all
        from trainmake.export.gate import Gate

        learning = Learning(worker.store)
        leak = self.spec.leak(worker, lambda: learning.of_exported(worker.wanted(self)))
        recipe = self.spec.open(worker, self, CPU, leak)
        seed_all(0)  # a user's recipe may draw its example inputs
        with torch.no_grad():
            network, part = self.network(recipe), self.format.part
            gate = Gate(
                name=str(self.path),
                model=recipe.deployable_part(network, part) if part else recipe.deployable(network),
                format=self.format,
                settings=self._limits,
                work=entry.work,
                threads=worker.threads,
            )
            metadata = {"fingerprint": entry.fingerprint, "recipe": self.spec.recipe_name}
            if self.spec.task:
                metadata["task"] = self.spec.task
            required = self._requirements(recipe)
            return gate.export(entry.folder / f"model.{self.format.name}", metadata, required)

    def network(self, recipe: Recipe) -> nn.Module:
        return recipe.finished_network()


def published_exports(graph: Graph) -> list[Export]:
    """Return the exports in results/ that the config could make, current or not."""
    stages = (stage for _, stage in graph.published() if isinstance(stage, Export))
    return [stage for stage in stages if stage.path.exists()]
