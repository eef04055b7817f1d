"""`trainmake trial`: one model's estimate as a line of JSON, for `trainmake check`."""

import json
from argparse import Namespace

from trainmake.compute.threads import keep_freed_memory
from trainmake.export.runner import peak_memory_mb
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.trial import Trial


def run(arguments: Namespace) -> None:
    keep_freed_memory()
    costs = Trial(Plan.read(arguments.plan), arguments.threads).estimate(arguments.model)
    print(json.dumps({"stages": costs, "memory_mb": peak_memory_mb()}))
