"""A recipe that notes each process that loads it, in a file that it never closes."""

import os

import psutil
from watched import Watched

NOTES = open("processes.txt", "a")  # noqa: SIM115
print(os.getpid(), "forkserver" in psutil.Process().cmdline(), os.environ["TMPDIR"], file=NOTES)


class Forked(Watched):
    pass
