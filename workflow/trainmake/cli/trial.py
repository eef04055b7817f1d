"""`trainmake trial`: one model's stages on a small sample, timed and scaled up to the whole dataset.

`trainmake check` runs this in a process of its own, and reads the line of JSON that it prints. A
scratch folder stands in for results/, and its indexes.json says where the real indexes and data are.
"""

import json
import time
from argparse import Namespace
from pathlib import Path

import psutil
import torch

from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Results
from trainmake.compute import hardware
from trainmake.compute.threads import keep_freed_memory
from trainmake.config.models import TrainedSettings
from trainmake.export.runner import peak_memory_mb
from trainmake.jobs import KINDS
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.trial import Trial
from trainmake.pipeline.validation import validate
from trainmake.pipeline.worker import Worker
from trainmake.stages.model.stage import Model


def run(arguments: Namespace) -> None:
    start_up = time.time() - psutil.Process().create_time()
    keep_freed_memory()
    plan, indexes, costs = Plan.read(arguments.plan), {}, []
    raw = plan.config.model_dump(mode="json", exclude={"remote"})
    # A login node lacks the GPU that its jobs will have.
    if lacking := raw["device"] != "auto" and not hardware.has(torch.device(raw["device"])):
        raw["device"] = "auto"
    for name, model in plan.config.models.items():
        if isinstance(model, TrainedSettings):
            one_step = model.phase_values()[0] | {"steps": 1}
            raw["models"][name] |= {"phases": [one_step], "init_from": None, "compile": False}
            raw["models"][name] |= {"nodes": 1, "processes": 1, "accumulate": 1}
    for name, places in files.read_json(arguments.scratch / "indexes.json").items():
        meta, dataset = Meta.read(Path(places["index"], "meta.json")), raw["datasets"][name]
        assert meta is not None
        meta.inputs["data"].path = dataset["path"] = places["data"]
        indexes[name] = Result(Path(places["index"]), meta, plan.results.store)
        if "max_skipped" in dataset:
            dataset["max_skipped"] = 1
    graph = Graph(Plan(validate(raw), plan.watches, Results(arguments.scratch)), KINDS)
    trial = Trial(Worker.of(graph.plan, arguments.threads), plan.config, indexes, start_up)
    for stage in graph.job(Model, arguments.model).lineage():
        stage.rehearse(trial)
        if rehearsed := stage.published():
            costs.append(stage.estimate(trial, rehearsed))
    total = {key: sum(getattr(cost, key) for cost in costs) for key in ("seconds", "bytes")}
    print(json.dumps({**total, "memory_mb": peak_memory_mb(), "lacks_device": lacking}))
