"""Stopping on SIGTERM, SIGINT, SIGUSR1 or SIGHUP: at once, or after the step in progress is saved."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trainmake.errors import Stopped

_received: int | None = None
_deferring = False
_interrupted = False


def install(handler: Callable[[int], None] | None = None) -> None:
    """Send each stop signal to `handler`, or by default to `receive`."""
    numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup the job goes on
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, lambda number, frame: (handler or receive)(number))


def receive(number: int) -> None:
    global _received, _interrupted
    first, _received = _received is None, number
    # A signal often comes twice, to the group and from the scheduler.
    if first and not _deferring:
        _interrupted = True
        check(saved=False)


def insist() -> None:
    """Raise `Stopped` again if a signal has raised it, since the code that it interrupted may have lost it.

    torch's native code, for one, swallows it or raises a ValueError in its place.
    """
    if _interrupted:
        check(saved=False)


@contextmanager
def insisting() -> Iterator[None]:
    """Report a failure that follows an interruption as that interruption."""
    try:
        yield
    except Exception:
        insist()
        raise


def received() -> int | None:
    return _received


def check(*, saved: bool = True) -> None:
    if _received is not None:
        raise Stopped(f"stopped by {signal.Signals(_received).name}", saved=saved)


@contextmanager
def deferred() -> Iterator[None]:
    """Defer stop signals inside the block, for a loop that calls `check` after it has saved."""
    global _deferring
    _deferring = True
    try:
        yield
    finally:
        _deferring = False
    check()
