"""`trainmake forkserver`: the process from which a local run forks its jobs."""

from argparse import Namespace

from trainmake.cli.main import main
from trainmake.compute import forkserver


def run(arguments: Namespace) -> int:
    return forkserver.serve(arguments.listener, ["trainmake.cli.job", *arguments.modules], main)
