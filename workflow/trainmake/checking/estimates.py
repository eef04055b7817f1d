"""A model's cost: its stages are run on a small sample, timed, and scaled up to the whole dataset.

The trial runs in a process of its own, as `trainmake trial`, so that its peak memory is the model's. A
scratch folder stands in for results/, and its indexes.json says where the real indexes and data are.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from trainmake import console, layout
from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Results
from trainmake.compute.threads import keep_freed_memory
from trainmake.config.models import TrainedSettings
from trainmake.errors import UserError
from trainmake.export.runner import peak_memory_mb
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.trial import Trial
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.model.stage import Model


def estimate(graph: Graph, model: str, indexes: dict[str, dict[str, str]]) -> dict[str, Any]:
    """Return the model's costs, or nothing if it has no data. `indexes` has each dataset's `index` and `data`."""
    for stage in graph.job(Model, model).lineage():
        problem = stage.missing_input()
        if problem:
            raise UserError(problem)
    if graph.config.models[model].dataset(graph.config) is None:
        return {}
    console.say(f"{model}: trying a few steps")
    with tempfile.TemporaryDirectory(dir=graph.results.store.root, prefix="trial-") as scratch:
        files.write_json(Path(scratch, "indexes.json"), indexes)
        command = layout.command("trial", graph.plan.save(), model, scratch)
        trial = subprocess.run(command, capture_output=True, text=True)
    if trial.returncode:
        said = trial.stderr.rpartition("error: ")[2].strip().splitlines()
        cause, *rest = said or ["its trial was killed, most likely for memory"]
        raise TrialFailure(f"{model}: {cause}", rest)
    return json.loads(trial.stdout.splitlines()[-1])


class TrialFailure(UserError):
    def __init__(self, message: str, details: list[str]) -> None:
        super().__init__(message)
        self.details = details
        """What the trial's process wrote after the message's first line."""


def run_trial(plan_path: Path, model_name: str, scratch: Path, threads: int) -> dict[str, Any]:
    import torch

    from trainmake.compute import hardware

    start_up = time.time() - psutil.Process().create_time()
    keep_freed_memory()
    plan, indexes, costs = Plan.read(plan_path), {}, []
    raw = plan.config.model_dump(mode="json", exclude={"remote"})
    # A login node lacks the GPU that its jobs will have.
    lacking = raw["device"] != "auto" and not hardware.has(torch.device(raw["device"]))
    if lacking:
        raw["device"] = "auto"
    for name, model in plan.config.models.items():
        # So few photos may lack a class, and could then choose no threshold.
        raw["models"][name].pop("decide", None)
        raw["models"][name]["export"]["require"] = {}
        if isinstance(model, TrainedSettings):
            one_step = model.phase_values()[0] | {"steps": 1}
            raw["models"][name] |= {"phases": [one_step], "init_from": None, "compile": False}
            raw["models"][name] |= {"nodes": 1, "processes": 1, "accumulate": 1}
    for name, places in files.read_json(scratch / "indexes.json").items():
        meta, dataset = Meta.read(Path(places["index"], "meta.json")), raw["datasets"][name]
        assert meta is not None
        meta.inputs["data"].path = dataset["path"] = places["data"]
        indexes[name] = Result(Path(places["index"]), meta, plan.results.store)
        if "max_skipped" in dataset:
            dataset["max_skipped"] = 1
    graph = Graph(Plan(validate(raw), plan.watches, Results(scratch)), KINDS)
    trial = Trial(Worker.of(graph.plan, threads), plan.config, indexes, start_up)
    for stage in graph.job(Model, model_name).lineage():
        stage.rehearse(trial)
        rehearsed = stage.published()
        if rehearsed:
            costs.append(stage.estimate(trial, rehearsed))
    return {
        "seconds": sum(cost.seconds for cost in costs),
        "training_seconds": costs[-1].of_steps,
        "bytes": sum(cost.bytes for cost in costs),
        "memory_mb": peak_memory_mb(),
        "lacks_device": lacking,
    }
