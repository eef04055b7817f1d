"""Starting a job as several processes, through torchrun, so that none of them outlives the others."""

import contextlib
import logging
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Sequence

import psutil

from trainmake import console, layout
from trainmake.compute import signals

_LAUNCHER = "TRAINMAKE_LAUNCHER"


def run(words: Sequence[object], processes: int) -> int:
    """Run `trainmake WORDS` as `processes` processes, and return their exit status."""
    os.environ[_LAUNCHER] = str(os.getpid())
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(name, min(socket.if_nameindex())[1])  # the loopback
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    logging.disable()  # each process explains its own failure
    signals.install(_pass_on)
    options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    # On the signals that it handles, torchrun kills a process that takes 30 s to save.
    options += ["--signals-to-handle=SIGQUIT", "--no-python"]
    command = ["--", *layout.command(*words)]
    try:
        with tempfile.TemporaryDirectory(prefix="trainmake-torchrun-") as notes:
            torchrun.run(torchrun.parse_args([*options, f"--log-dir={notes}", *command]))
    except ChildFailedError as ending:
        first, failure = ending.get_first_failure()
        if failure.exitcode > 0:
            return int(failure.exitcode)
        console.say(
            f"process {first + 1} of {processes} was ended by {signal.Signals(-failure.exitcode).name}, and the others "
            "with it; the same command continues from the last save"
        )
        return 1
    return 0


def _pass_on(number: int) -> None:
    """Forward a signal to each child. torchrun puts each in its own session, which group signals miss."""
    if not (started := psutil.Process().children()):
        signals.receive(number)
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def is_launched() -> bool:
    """Whether `run` started this process."""
    return _LAUNCHER in os.environ


def end_with_launcher() -> None:
    """Exit this process when the launcher dies, since a launcher killed by `kill -9` cannot end it."""
    launcher = int(os.environ.pop(_LAUNCHER))

    def watch() -> None:
        while os.getppid() == launcher:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
