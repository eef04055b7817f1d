"""`trainmake snapshot`."""

from argparse import Namespace

from trainmake.cli.options import graph_of
from trainmake.errors import UserError, nearest
from trainmake.export.formats.registry import FORMATS
from trainmake.pipeline.jobs.snapshot import snapshot
from trainmake.pipeline.jobs.worker import Worker


def run(arguments: Namespace) -> None:
    if arguments.format not in FORMATS:
        raise UserError(
            f"there is no format '{arguments.format}'. {nearest(arguments.format, FORMATS)}"
        )
    print(
        snapshot(
            Worker(graph_of(arguments, arguments.model), arguments.threads),
            arguments.model,
            arguments.format,
        )
    )
