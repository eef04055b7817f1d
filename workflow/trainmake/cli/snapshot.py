"""`trainmake snapshot`."""

from argparse import Namespace

from trainmake.cli.options import graph_of
from trainmake.pipeline.worker import Worker
from trainmake.stages.snapshot import Snapshot


def run(arguments: Namespace) -> None:
    graph = graph_of(arguments, arguments.model)
    snapshot = Snapshot(graph, arguments.model, arguments.format)
    snapshot.run(Worker.of(graph.plan, arguments.threads))
    print(snapshot.path)
