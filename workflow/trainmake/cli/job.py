"""`trainmake job`: what every rule runs."""

from argparse import Namespace

from trainmake import console
from trainmake.compute import signals
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.jobs import dispatch
from trainmake.pipeline.jobs.worker import Worker
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.targets import Targets


def run(arguments: Namespace) -> None:
    signals.install()
    console.log_to(arguments.log)
    graph = Graph(Plan.read(arguments.plan))
    if arguments.output == "results/report.html":
        from trainmake.report import page

        page.write(graph)
    else:
        dispatch.run(Worker(graph, arguments.threads, arguments.gpu), Targets(graph).job(arguments.output))
