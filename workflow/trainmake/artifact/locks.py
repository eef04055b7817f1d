"""File locks. The kernel drops them when their holder dies, so none is ever stale.

They are plain `flock`s. The filelock library is avoided: on a file system without locks it falls
back to marker files, which no other host would ever remove after a kill.
"""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainmake import console
from trainmake.errors import UserError


def _take(descriptor: int, how: int, path: Path) -> bool:
    try:
        fcntl.flock(descriptor, how)
    except BlockingIOError:
        return False
    except OSError as fault:
        if fault.errno not in (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOLCK):
            raise
        raise UserError(
            f"the file system of {path.parent} gives no file locks ({fault.strerror}), so two jobs could spoil each "
            "other's work. Move the work folder, or have it mounted with locks (on Lustre, `-o flock`)."
        ) from fault
    return True


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def attempt(path: Path) -> Iterator[bool]:
    """Hold the lock if it is free, and yield whether it was."""
    with _opened(path) as descriptor:
        yield _take(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, path)


@contextmanager
def hold(path: Path, what: str | None) -> Iterator[None]:
    """Hold the lock, waiting for it if need be. The wait is announced unless `what` is None."""
    with _opened(path) as descriptor:
        if not _take(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, path):
            if what is not None:
                console.say(f"waiting for another job that is working on {what}")
            _take(descriptor, fcntl.LOCK_EX, path)
        yield


def is_held(path: Path) -> bool:
    """Whether the lock is held. The test takes a shared lock, so two tests do not block each other."""
    try:
        with path.open("rb") as file:
            return not _take(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB, path)
    except FileNotFoundError:
        return False
