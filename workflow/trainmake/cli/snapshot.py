"""`trainmake snapshot`."""

from argparse import Namespace

from trainmake.cli.options import graph_of
from trainmake.pipeline.jobs.snapshot import snapshot
from trainmake.pipeline.jobs.worker import Worker


def run(arguments: Namespace) -> None:
    print(
        snapshot(
            Worker(graph_of(arguments, arguments.model), arguments.threads),
            arguments.model,
            arguments.format,
        )
    )
