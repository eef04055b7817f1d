"""A job is named by the first file that it writes. This maps that path back to the work."""

import bisect
import re
from dataclasses import dataclass
from typing import Any

from trainmake.artifact.stage import Stage
from trainmake.config.models import TrainedSettings
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph


@dataclass(frozen=True)
class Job:
    stage: Stage
    step: int | None = None
    """For a chunk: train until this step, counted over all phases."""
    shard: int | None = None

    @property
    def output(self) -> str:
        if self.step is not None:
            return f"results/models/{self.stage.args['model']}/chunks/{self.step}.json"
        if self.shard is not None:
            return f"{self.stage.path}/shards/{self.shard}-of-{self.stage.args['shards']}.json"
        return str(self.stage.meta_path)


class Targets:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._chunks: dict[str, list[Job]] = {}
        list(graph.stages())  # looks at every dataset and source

    def chunks(self, name: str) -> list[Job]:
        if name not in self._chunks:
            model, jobs = self.graph.config.models[name], []
            for stage in self.graph.phases(name):
                assert isinstance(model, TrainedSettings)
                steps = stage.settings["steps"]
                ends = [*range(model.chunk_steps, steps, model.chunk_steps), steps]
                jobs += [Job(stage, step=stage.args["first_step"] + end) for end in ends]
            self._chunks[name] = jobs
        return self._chunks[name]

    def _chunks_before(self, name: str, step: int) -> int:
        return bisect.bisect_left(self.chunks(name), step, key=lambda job: job.step or 0)

    def job(self, output: str) -> Job:
        graph = self.graph
        parts: list[Any] = re.sub(r"^results/|[./]meta\.json$|\.json$", "", output).split("/")
        match parts:
            case ["index", name]:
                return Job(graph.index(name))
            case ["sources", name]:
                return Job(graph.sources[name])
            case ["images", name, shape]:
                fit = shape.rstrip("0123456789")
                return Job(graph.images(name, fit, int(shape.removeprefix(fit))))
            case ["samples", name]:
                return Job(graph.samples(name))
            case ["teachers", name, split, "outputs.pt"]:
                return Job(graph.tensor(name, split))
            case ["features" | "teachers" as kind, name, split, *shard]:
                stage = (graph.features if kind == "features" else graph.teacher)(name, split)
                return Job(stage, shard=int(shard[1].partition("-")[0]) if shard else None)
            case ["models", name, "chunks", step] if (
                before := self._chunks_before(name, int(step))
            ) < len(self.chunks(name)):
                return Job(self.chunks(name)[before].stage, step=int(step))
            case ["models", name]:
                return Job(graph.model(name))
            case [export] if "." in export:
                name, kind = export.split(".", 1)
                return Job(graph.export(name, kind))
        raise UserError(f"nothing in the config makes {output}.")

    def before(self, job: Job) -> list[Job]:
        """The jobs that must finish first."""
        stage = job.stage
        jobs = [Job(parent) for parent in stage.inputs.values()]
        if stage.kind == "model":
            return jobs + self.chunks(stage.args["model"])[-1:]
        if job.step is not None:
            number = self._chunks_before(stage.args["model"], job.step)
            return jobs + self.chunks(stage.args["model"])[max(number - 1, 0) : number]
        if job.shard is None and (shards := stage.args.get("shards", 1)) > 1:
            return jobs + [Job(stage, shard=shard) for shard in range(shards)]
        return jobs
