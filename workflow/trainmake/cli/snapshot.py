"""`trainmake snapshot`."""

from argparse import Namespace

from trainmake.cli.options import graph_of
from trainmake.errors import UserError, nearest
from trainmake.export.formats.registry import FORMATS
from trainmake.pipeline.worker import Worker
from trainmake.stages.snapshot import Snapshot


def run(arguments: Namespace) -> None:
    if (ending := arguments.format) not in FORMATS:
        raise UserError(f"there is no format '{ending}'. {nearest(ending, FORMATS)}")
    graph = graph_of(arguments, arguments.model)
    snapshot = Snapshot(graph, arguments.model, ending)
    snapshot.run(Worker.of(graph.plan, arguments.threads))
    print(snapshot.path)
