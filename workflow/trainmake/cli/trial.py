"""`trainmake trial`: one model's estimate as a line of JSON, for `trainmake check`."""

import json
from argparse import Namespace

import torch

from trainmake.compute import hardware
from trainmake.compute.threads import keep_freed_memory
from trainmake.export.runner import peak_memory_mb
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.trial import Trial
from trainmake.stages.model import Model
from trainmake.stages.registry import KINDS


def run(arguments: Namespace) -> None:
    keep_freed_memory()
    plan = Plan.read(arguments.plan)
    # A login node lacks the GPU that its jobs will have.
    if lacking := plan.config.device != "auto" and not hardware.has(
        torch.device(plan.config.device)
    ):
        plan.config = plan.config.model_copy(update={"device": "auto"})
    trial = Trial(plan, KINDS, arguments.scratch, arguments.threads)
    cost = trial.estimate(trial.graph.job(Model, arguments.model))
    print(json.dumps({**vars(cost), "memory_mb": peak_memory_mb(), "lacks_device": lacking}))
