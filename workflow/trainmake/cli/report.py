"""`trainmake report`: the page as things stand, finished or not."""

from argparse import Namespace

from trainmake.cli.options import graph_of
from trainmake.report import page


def run(arguments: Namespace) -> None:
    print(page.write(graph_of(arguments)))
