"""Which failed jobs are worth another try, and with how much memory.

Snakemake retries every failure alike. A long run needs hundreds of resubmissions at time limits,
and a mistyped path needs none, so each job leaves a note of how it ended.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.store import Store
from trainmake.errors import Abandoned, Stopped, is_out_of_memory, is_transient

_FRUITLESS_TRIES = 3
_MOST_DOUBLINGS = 2
"""The limit on doubling memory, so that a job killed for some other reason still fits on a node."""


def _note(store: Store, output: str) -> Path:
    return store.root / "attempts" / value_hash(output)


@contextlib.contextmanager
def noted(store: Store, output: str) -> Iterator[None]:
    """Record how the enclosed job fails. A job killed outright, usually for memory, leaves `killed`."""
    note = _note(store, output)
    files.write_json(note, {"ending": "killed"})
    try:
        yield
    except Abandoned:
        raise  # keep the note of the process that ended first
    except BaseException as fault:
        with contextlib.suppress(OSError):
            files.write_json(note, {"ending": _ending(fault), "message": str(fault)})
        raise
    note.unlink(missing_ok=True)


def _ending(fault: BaseException) -> str:
    if isinstance(fault, Stopped):
        return "saved" if fault.saved else "stopped"
    # More of the host's memory does not help a job that has filled its GPU.
    if is_out_of_memory(fault) and "CUDA" not in str(fault):
        return "killed"
    return "I/O error" if is_transient(fault) else "failed"


class Retries:
    """The top-level run's count of each job's failures."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._fruitless: Counter[str] = Counter()
        self._kills: Counter[str] = Counter()

    def memory_factor(self, series: str) -> int:
        return 1 << min(self._kills[series], _MOST_DOUBLINGS)

    def should_retry(self, output: str, series: str) -> bool:
        """Whether to retry a failed job. Jobs of one `series` share their memory factor."""
        note = files.read_json(_note(self._store, output)) or {"ending": "never started"}
        _note(self._store, output).unlink(missing_ok=True)
        self._fruitless[output] = 0 if note["ending"] == "saved" else self._fruitless[output] + 1
        self._kills[series] += note["ending"] == "killed"
        if note["ending"] == "failed":
            console.error(f"{output} is not retried, since it would fail again: {note['message']}")
            return False
        if self._fruitless[output] >= _FRUITLESS_TRIES:
            advice = (
                f"Check the file system or the network: {note['message']}"
                if note["ending"] == "I/O error"
                else "Give the rule more `runtime` or `mem_mb`."
            )
            console.error(
                f"{output}: {_FRUITLESS_TRIES} tries in a row saved nothing (the last: {note['ending']}). {advice}"
            )
            return False
        return True
