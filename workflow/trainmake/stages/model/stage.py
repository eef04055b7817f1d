"""A finished model, and the chunks of training that lead to it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trainmake.artifact.digest import file_hash
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Entry
from trainmake.config.models import ModelSettings
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.part import Part
from trainmake.pipeline.paths import PathPattern, one_of
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.settings import is_code
from trainmake.stages.model import verdict
from trainmake.stages.model.spec import ModelSpec
from trainmake.stages.model.training import Training
from trainmake.train.run import Run


def _files_of(model: ModelSettings) -> tuple[str, ...]:
    trained = ("last.safetensors", "metrics.csv") if model.resolved_phases() else ()
    return "DONE", *model.network_files, *trained, *model.extra_files


class Model(Stage):
    kind = "model"
    version = 2
    pattern = PathPattern("models/{model}/meta.json")
    slow_imports = ("trainmake.stages.model.completion",)
    usually = "up to two minutes to score a model and draw its mistakes"

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(graph, model=name)
        self.spec = ModelSpec.of(graph, name)
        phases = self.spec.settings.resolved_phases()
        self.phases = [graph.job(Training, name, number) for number in range(len(phases))]
        self.after = self.phases[-1] if phases else None
        scoring = graph.needs(self.spec.settings.scoring_needs(graph.config), f"models.{name}")
        self.inputs = {**self.spec.inputs, **scoring}
        self.settings = self.spec.fingerprinted(finished=True)
        if phases:
            self.settings["phases"] = [phase.without() for phase in phases]
        self.content = self.spec.settings.network_files
        self.mem_mb = max(
            [self.spec.settings.memory_mb, *(each.mem_mb for each in scoring.values())]
        )
        # Only a model that is evaluated on images or samples runs a network that is worth a GPU.
        self.uses_gpu = "data" in self.inputs

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return {"model": one_of(graph.config.models)}

    @classmethod
    def listed(cls, graph: Graph) -> Iterable[Stage]:
        return [graph.job(cls, name) for name in graph.config.models]

    @staticmethod
    def rules(graph: Graph) -> list[tuple[str, str, tuple[str, ...]]]:
        """Return a rule for each recipe: its name, a regex of its models, and the files that all publish."""
        groups: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        for name, model in graph.config.models.items():
            recipe = "custom" if is_code(model.recipe) else model.recipe
            rule = f"{'import' if model.given else 'finish'}_{recipe}"
            groups[rule][name] = _files_of(model)
        return [
            (rule, one_of(models), tuple(sorted(set.intersection(*map(set, models.values())))))
            for rule, models in groups.items()
        ]

    @classmethod
    def reserved(cls, graph: Graph) -> Iterable[str]:
        return [name for *_, published in cls.rules(graph) for name in published]

    def running_inputs(self) -> dict[str, Stage]:
        """Return the inputs of a stage that runs this model on its data."""
        own = {key: stage for key, stage in self.spec.inputs.items() if key != "weights"}
        return own | {"model": self}

    def picture_inputs(self, graph: Graph) -> dict[str, Stage]:
        """Return the inputs of a stage that runs this model on new pictures, which are in no cache."""
        needs = self.spec.settings.image_needs(graph.config)
        return self.running_inputs() | graph.needs(needs, f"models.{self.spec.name}")

    def before(self, graph: Graph) -> Sequence[Job]:
        last = [graph.job(Chunk, self.spec.name, phase.last_step) for phase in self.phases[-1:]]
        return [*self.upstream, *last]

    def required_files(self) -> tuple[str, ...]:
        return _files_of(self.spec.settings)

    def build(self, worker: Worker, entry: Entry) -> Summary:
        from trainmake.stages.model import completion

        finish = completion.install if self.spec.settings.only_teaches else completion.finish
        return finish(self, worker, entry)

    def estimate(self, trial: Trial, rehearsed: Meta) -> Cost:
        from trainmake.stages.model import completion

        size = super().estimate(trial, rehearsed).bytes
        if self.spec.settings.only_teaches:
            return Cost(rehearsed.run["seconds"], size)
        return completion.estimate(self, trial, rehearsed, size)

    def headline(self, summary: Summary) -> str:
        """Return one line with the model's score beside its baselines' scores."""
        return f"{self.spec.name}: {verdict.scores(summary)}"

    def announcement(self) -> list[str]:
        meta = self.published()
        if meta is None or "metric" not in meta.summary:
            return []
        cautions = (f"warning: {self.spec.name}: {c}" for c in verdict.cautions(meta.summary))
        more = (*verdict.distances(meta.summary), *verdict.decisions(meta.summary))
        return [
            self.headline(meta.summary),
            *(f"{self.spec.name}: {line}" for line in more),
            *cautions,
        ]


class Chunk(Part):
    """A job that trains up to a given step, which is counted over all of the model's phases."""

    pattern = PathPattern("models/{model}/chunks/{step}.json")
    minutes = 240
    usually = "up to two minutes before the first step, and after the last"
    slow_imports = (*Model.slow_imports, "torch._dynamo")  # optimisers import torch._dynamo
    uses_gpu = True
    stage: Training
    whole: Model

    def __init__(self, graph: Graph, name: str, step: int) -> None:
        super().__init__(graph, model=name, step=step)
        self.whole = model = graph.job(Model, name)
        phase = next((each for each in model.phases if step <= each.last_step), None)
        if phase is None:
            raise UserError(f"nothing in the config makes {self.output}.")
        self.stage = phase
        self.step = step
        self.processes = phase.model.all_processes
        self.nodes = phase.model.nodes
        self.mem_mb = model.spec.settings.memory_mb * self.processes

    @classmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        return graph.choices(Model) | {"step": r"[1-9]\d*"}

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        return graph.job(cls, wildcards["model"], int(wildcards["step"]))

    def before(self, graph: Graph) -> Sequence[Job]:
        phase, length = self.stage, self.stage.model.chunk_steps
        start = phase.first_step + (self.step - phase.first_step - 1) // length * length
        return [*phase.upstream, *([graph.job(Chunk, phase.spec.name, start)] if start else [])]

    @property
    def activity(self) -> str:
        return f"{self.stage.spec.name}: still preparing, validating or saving"

    def work(self, worker: Worker) -> dict[str, Any]:
        phase = self.stage
        run = phase.advance(worker, self.step - phase.first_step)
        weights = run.last_weights()
        assert weights is not None
        step = phase.first_step + run.step()
        return {
            "step": self.step,
            "phase": phase.number,
            "run": run.id,
            "fingerprint": run.entry.fingerprint,
            "checkpoint": {"path": str(weights), "step": step, "sha256": file_hash(weights)},
        }

    def assist(self, worker: Worker) -> None:
        assert worker.team is not None
        for number in worker.team.announcements():
            self.whole.phases[number].follow(worker)

    def is_stored(self, entry: Entry) -> bool:
        return self.stage.first_step + Run(entry).step() >= self.step
