"""File locks. The kernel drops them when their holder dies, so none is ever stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainmake import console


@contextmanager
def attempt(path: Path) -> Iterator[bool]:
    """Hold the lock if it is free, and yield whether it was."""
    from filelock import FileLock, Timeout  # 0.1 s, which planning does not need

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        taken = False
    else:
        taken = True
    try:
        yield taken
    finally:
        lock.release()


@contextmanager
def hold(path: Path, what: str | None) -> Iterator[None]:
    """Hold the lock, waiting for it if need be. The wait is announced unless `what` is None."""
    from filelock import FileLock

    with attempt(path) as taken:
        if taken:
            yield
            return
    if what is not None:
        console.say(f"waiting for another job that is working on {what}")
    with FileLock(path):
        yield


def is_held(path: Path) -> bool:
    """It asks with a shared lock, so that two who ask at once do not see each other."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
