"""Usage: client.py SERVER PYTHON_ARGUMENT... It stands in for the fork that runs those arguments."""

import os
import sys

server, *given = sys.argv[1:]
words = given[given[0] == "-P" :]
if words[0].endswith("trainmake/__main__.py"):
    words[:1] = "-m", "trainmake"
is_runtime = words[0] == "-c" and "".join(words[2:3]).endswith("export/runner.py")
is_known = is_runtime or words[:2] in (["-m", "snakemake"], ["-m", "trainmake"])
# A test's sitecustomize.py must run before the imports that the server has already done.
has_hook = os.path.exists(os.path.join(os.environ.get("PYTHONPATH", ""), "sitecustomize.py"))
if has_hook or not is_known:
    os.execv(sys.executable, [sys.executable, *given])
if words[2:3] == ["forkserver"]:
    sys.exit()  # the run's jobs are forked anyway

sys.path.insert(0, os.path.abspath(f"{__file__}/../../../../workflow"))  # and not a test's copy
from trainmake.compute import forkserver  # noqa: E402

status = forkserver.hand_over(server, [os.getcwd(), str(os.getpgrp()), *words])
sys.exit("the tests' server has gone" if status is None else status)
