"""A run's fork server, which imports torch once and then forks each local job that needs it.

The process that the rule started stays as the job's stand-in. It sends the fork its arguments,
environment and streams, forwards signals, and exits with the fork's status. If either dies, so does
the other. The server may die at any time: a job that cannot reach it imports torch itself.
"""

import atexit
import contextlib
import gc
import importlib
import io
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence

from trainmake import console, layout
from trainmake.compute import signals

_STREAMS = [0, 1, 2]


def _socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _is_ours(connection: socket.socket) -> bool:
    """Whether the peer runs as this user. Any user can connect to or bind an abstract socket name."""
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    return bool(struct.unpack("3i", peer)[1] == os.geteuid())


def start(name: str, modules: Iterable[str], threads: int) -> None:
    """Start a fork server that exits with this process. Linux only."""
    with _socket() as listener:
        listener.bind(f"\0{name}")
        listener.listen()  # so a job that connects early waits for the imports
        process = subprocess.Popen(
            layout.command("forkserver", listener.fileno(), *modules, "--threads", threads),
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,  # it closes when this process is killed
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    atexit.register(process.kill)


def serve(descriptor: int, modules: Iterable[str], main: Callable[[Sequence[str]], int]) -> int:
    """Run the fork server. Each fork returns from this function too, with its job's exit status."""
    leaving = _Leaving()
    atexit.register(leaving)  # registered first, so it runs after libraries' hooks
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reap forks; stand-ins get their status
    with socket.socket(fileno=descriptor) as listener:
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            connection = listener.accept()[0]
            if _is_ours(connection) and os.fork() == 0:
                break
            connection.close()
        else:
            return 0
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    leaving.connection = connection
    leaving.status = main(_take_over(connection))
    return leaving.status


class _Leaving:
    """An exit hook that ends a fork without tearing down its libraries.

    That takes over a second, or for ever if one of them waits for a thread of the server's.
    """

    connection: socket.socket | None = None
    status = 1

    def __call__(self) -> None:
        if self.connection is None:
            return
        # A user's recipe may have left a file open.
        for each in (each for each in gc.get_objects() if issubclass(type(each), io.IOBase)):
            with contextlib.suppress(OSError, ValueError):
                each.flush()
        with contextlib.suppress(OSError):  # the stand-in may have been killed
            self.connection.send(str(self.status).encode())
        os._exit(self.status)


def _take_over(connection: socket.socket) -> list[str]:
    """Give this fork the stand-in's streams and environment, and return the job's arguments."""
    request, streams, *_ = socket.recv_fds(connection, 1 << 20, len(_STREAMS))
    if not request:
        sys.exit(1)  # the stand-in was killed before it asked for anything
    words, environment = json.loads(request)
    for given, own in zip(streams, _STREAMS, strict=True):
        os.dup2(given, own)
        os.close(given)
    sys.stdout = os.fdopen(1, "w", buffering=1, closefd=False)  # the old stream was seekable
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # Snakemake gives each job a TMPDIR

    def end_with_stand_in() -> None:
        with contextlib.suppress(OSError):
            connection.recv(1)
        os._exit(1)

    threading.Thread(target=end_with_stand_in, daemon=True).start()
    connection.send(str(os.getpid()).encode())
    return list(words)


def hand_over(name: str, words: Sequence[str]) -> int | None:
    """Have the fork server run `trainmake WORDS`. Return the exit status, or None if it is unreachable."""
    signals.install()
    with _socket() as connection:
        try:
            connection.connect(f"\0{name}")
            if not _is_ours(connection):
                return None
            socket.send_fds(connection, [json.dumps([words, dict(os.environ)]).encode()], _STREAMS)
            fork = int(connection.recv(32))
        except (OSError, ValueError):
            return None

        def pass_on(number: int) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(fork, number)

        signals.install(pass_on)
        status = connection.recv(32)
        connection.recv(1)  # wait for the fork to exit
    if not status:
        console.say(
            "the job was killed or crashed, most often for lack of memory; the same command continues from its last save"
        )
    return int(status or 1)
