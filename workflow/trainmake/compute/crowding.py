"""Noticing that other programs are using a job's cores.

Threads synchronise after every operator, so a thread that shares its core holds up all the others.
The job cannot drop a thread by itself, because that would change the last bits of its result.
"""

import contextlib
import time
from pathlib import Path

from trainmake import console

_WINDOW_SECONDS = 15
_CROWDED = 0.3
"""Warn above this mean number of threads waiting for a core. One busy program gives about 0.5."""


def waited_seconds() -> float:
    """Return the total time that this process's threads have waited for a core, or 0 outside Linux."""
    nanoseconds = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # the thread has ended
            nanoseconds += int(path.read_text().split()[1])
    return nanoseconds / 1e9


class Crowding:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._watching = threads > 1
        self._since = time.monotonic()
        self._waited = waited_seconds()

    def check(self) -> None:
        """Warn, at most once, if other programs are taking this job's cores. Call this often."""
        if not self._watching or (seconds := time.monotonic() - self._since) < _WINDOW_SECONDS:
            return
        before, self._waited = self._waited, waited_seconds()
        self._since += seconds
        waiting = (self._waited - before) / seconds
        if waiting > _CROWDED:
            self._watching = False
            fewer = max(self._threads - round(2 * waiting), 1)
            console.warn(
                f"other programs are using the cores, so {self._threads} threads wait for each other. "
                f"While that lasts, it is faster to stop and continue with `snakemake -j{fewer}`."
            )
