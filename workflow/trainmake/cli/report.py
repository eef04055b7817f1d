"""`trainmake report`: write the report now, whether or not the models are finished."""

from argparse import Namespace

from trainmake.cli.options import graph_of
from trainmake.overview.report.job import Report
from trainmake.pipeline.worker import Worker


def run(arguments: Namespace) -> None:
    graph = graph_of(arguments)
    report = graph.job(Report)
    report.run(Worker.of(graph.plan, arguments.threads))
    print(report.output)
