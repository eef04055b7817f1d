"""`trainmake job`: what every rule runs."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact.store import Results
from trainmake.compute import signals
from trainmake.pipeline import attempts, sharing
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.worker import Worker
from trainmake.stages.registry import KINDS


def run(arguments: Namespace) -> None:
    signals.install()
    console.log_to(arguments.log)
    with attempts.noted(store := Results().store, arguments.output):
        sharing.sign(store)
        plan = Plan.read(arguments.plan)
        worker = Worker.of(plan, arguments.threads, needs_gpu=arguments.gpu)
        worker.perform(Graph(plan, KINDS).find(arguments.output))
