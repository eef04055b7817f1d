"""A config's real jobs, run in this process and in a throwaway folder, for `doctor` and `bench`."""

import subprocess
from collections.abc import Callable
from typing import Any

from torch import Tensor

from trainmake import layout
from trainmake.artifact.publish import Result
from trainmake.compute import threads
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.job import Job
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.model.training import Training
from trainmake.train.loop import Trainer

SMALL_SPLAT = {"recipe": "splat", "data": "photos", "image_size": 64, "packets": 128, "batch": 32}


class Workspace:
    """A config's stages, run in this process and in the current folder."""

    def __init__(self, **config: Any) -> None:
        self.graph = Graph(Plan(validate(config)), KINDS)
        self.worker = Worker.of(self.graph.plan, threads.available())

    def build_inputs(self, stage: Stage) -> None:
        for earlier in stage.lineage():
            if earlier is not stage:
                earlier.run(self.worker)

    def build(self, stage: Stage) -> Result:
        self.build_inputs(stage)
        stage.run(self.worker)
        return self.worker.result(stage)

    def training(self, model: str) -> Training:
        """Build the inputs of the model's first training phase, and return that stage."""
        stage = self.graph.job(Training, model, 0)
        self.build_inputs(stage)
        return stage

    def trainer(self, model: str) -> Trainer:
        """Return the trainer of the model's first phase, as its first chunk would open it."""
        stage = self.training(model)
        return stage.open_trainer(self.worker, stage.run_in(self.worker))

    def run_apart(self, job: Job, threads: int | None = None) -> None:
        """Run the job in separate processes, as a Snakemake rule does."""
        words = ["job", self.graph.plan.save(), job.output, "--log", "job.log"]
        words += ["--threads", threads or self.worker.threads, "--processes", job.processes]
        subprocess.run(layout.command(*words), check=True)


def stepping(trainer: Trainer, steps: int) -> Callable[[], float]:
    """Return a function that trains `steps` steps, with any saves that fall due, and returns their rows."""

    def side() -> float:
        for _ in range(steps):
            trainer.step()
        wait_for(next(trainer.network.parameters()))
        return steps * trainer.assignment.phase.batch

    return side


def wait_for(result: Tensor) -> None:
    """Wait for the GPU's queued work to finish, by reading one value of `result`."""
    result.detach().flatten()[0].item()
