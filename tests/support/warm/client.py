"""Usage: client.py SERVER PYTHON_ARGUMENT... It stands in for the fork that runs those arguments."""

import os
import sys

server, *words = sys.argv[1:]
is_ours = words[:2] in (["-m", "snakemake"], ["-m", "trainmake"]) or any(
    word.endswith(("trainmake/__main__.py", "trainmake/export/runner.py")) for word in words[1:3]
)
# With a PYTHONPATH, a test has put other modules in the place of those that the server has loaded.
if not is_ours or os.environ.get("PYTHONPATH"):
    os.execv(sys.executable, [sys.executable, *words])
if words[2:3] == ["forkserver"]:
    sys.exit()  # the run's jobs are forked anyway

from trainmake.compute import forkserver  # noqa: E402

status = forkserver.hand_over(server, [os.getcwd(), str(os.getpgrp()), *words])
sys.exit("the tests' server has gone" if status is None else status)
