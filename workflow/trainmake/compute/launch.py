"""Starting a job as several processes, through srun and torchrun, so that none of them outlives the others."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence

import psutil

from trainmake import console, layout
from trainmake.compute import signals
from trainmake.errors import UserError

_LAUNCHER = "TRAINMAKE_LAUNCHER"


def on_nodes(words: Sequence[object], nodes: int) -> int:
    """Run `trainmake WORDS --port PORT` once on each node of this SLURM job. The first listens at PORT."""
    if "SLURM_JOB_ID" not in os.environ:
        raise UserError("`nodes` needs SLURM. With another scheduler, use `processes` instead.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1", "--whole"]
    options += ["--kill-on-bad-exit=1", "--export=ALL"]
    step = subprocess.Popen(["srun", *options, *layout.command(*words, "--port", port)])
    # srun passes this signal on to the processes, which save. On the others it would kill them.
    signals.install(lambda number: step.send_signal(signal.SIGUSR1))
    return step.wait()


def _meeting(nodes: int, port: int | None) -> list[str]:
    """Return the options by which torchrun finds the other nodes, if there are any."""
    if nodes == 1:
        for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ.setdefault(name, min(socket.if_nameindex())[1])  # the loopback
        return ["--standalone", "--local-addr=127.0.0.1"]
    number, first = os.environ["SLURM_NODEID"], os.environ["SLURM_LAUNCH_NODE_IPADDR"]
    place = [f"--nnodes={nodes}", f"--node-rank={number}"]
    return [*place, f"--master-addr={first}", f"--master-port={port}"]


def run(words: Sequence[object], processes: int, nodes: int = 1, port: int | None = None) -> int:
    """Run `trainmake WORDS` as `processes` processes on this machine, and return their exit status."""
    os.environ[_LAUNCHER] = str(os.getpid())
    options = [*_meeting(nodes, port), f"--nproc-per-node={processes}"]
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    logging.disable()  # each process explains its own failure
    signals.install(_pass_on)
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
            f"process {first + 1} of {nodes * processes} was ended by {signal.Signals(-failure.exitcode).name}, and the others "
            "with it; the same command continues from the last save"
        )
        return 1
    return 0


def _pass_on(number: int) -> None:
    """Forward a signal to each child. torchrun puts each in its own session, which group signals miss."""
    started = psutil.Process().children()
    if not started:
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
