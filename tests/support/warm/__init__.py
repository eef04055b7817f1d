"""A Python for tests that has already imported Snakemake and torch.

A fresh Python spends 3 s importing Snakemake, and 5 s more before a job can train. `python()` names
an executable that takes Python's own arguments, and has a server fork itself to run them. The fork
is a real process that runs the same code, so it can be killed, and tests read its real output.
A test of signals, of imports or of the process tree needs a fresh Python, and calls `Work.cold`.
"""

import atexit
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
VARIABLE = "TRAINMAKE_WARM_PYTHON"
"""Through this, the processes of one pytest run share one server."""


def python():
    """Return the executable, which has a `snakemake` and a `trainmake` beside it."""
    if VARIABLE not in os.environ:
        os.environ[VARIABLE] = _start() if sys.platform == "linux" else sys.executable
    return os.environ[VARIABLE]


def _start():
    folder = Path(tempfile.mkdtemp(prefix="trainmake-warm-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    client = shlex.join([sys.executable, "-SP", str(HERE / "client.py"), folder.name])
    for name in ("python", "snakemake", "trainmake"):
        module = "" if name == "python" else f"-m {name}"
        (folder / name).write_text(f'#!/bin/sh\nexec {client} {module} "$@"\n')
        (folder / name).chmod(0o755)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"\0{folder.name}")
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-P", HERE / "server.py", str(listener.fileno()), folder / "python"],
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,  # the server ends when this closes
            cwd=folder,
        )
    atexit.register(server.kill)
    return str(folder / "python")
