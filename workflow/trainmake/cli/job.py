"""`trainmake job`: what every rule runs."""

from argparse import Namespace

from trainmake import console
from trainmake.compute import signals
from trainmake.pipeline import attempts
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.jobs import dispatch
from trainmake.pipeline.jobs.worker import Worker
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.targets import Targets


def run(arguments: Namespace) -> None:
    signals.install()
    console.log_to(arguments.log)
    with attempts.noted(arguments.output):
        _run(arguments, Graph(Plan.read(arguments.plan)))


def _run(arguments: Namespace, graph: Graph) -> None:
    if arguments.output == "results/report.html":
        from trainmake.report import page

        page.write(graph)
    else:
        dispatch.run(
            Worker(graph, arguments.threads, arguments.gpu), Targets(graph).job(arguments.output)
        )
