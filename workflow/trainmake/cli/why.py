"""`trainmake why`."""

from argparse import Namespace

from trainmake.artifact.store import Results
from trainmake.pipeline import lineage


def run(arguments: Namespace) -> None:
    print(*lineage.tree(lineage.trace(arguments.file, Results().store)), sep="\n")
