"""`trainmake why`."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact.store import Results
from trainmake.pipeline import lineage


def run(arguments: Namespace) -> None:
    print(
        console.printable("\n".join(lineage.tree(lineage.trace(arguments.file, Results().store))))
    )
