"""`trainmake trial`: one model's estimate as a line of JSON, for `trainmake check`."""

import json
from argparse import Namespace

from trainmake.compute.threads import keep_freed_memory
from trainmake.export.runner import peak_memory_mb
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.trial import Trial
from trainmake.stages.model import Model
from trainmake.stages.registry import KINDS


def run(arguments: Namespace) -> None:
    keep_freed_memory()
    trial = Trial(Plan.read(arguments.plan), KINDS, arguments.scratch, arguments.threads)
    cost = trial.estimate(trial.graph.job(Model, arguments.model))
    print(json.dumps({**vars(cost), "memory_mb": peak_memory_mb()}))
