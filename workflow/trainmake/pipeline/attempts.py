"""Which failed jobs are worth another try, and with how much memory.

Snakemake retries every failure alike. A long run needs hundreds of resubmissions at time limits,
and a mistyped path needs none, so each job leaves a note of how it ended.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import value_hash
from trainmake.artifact.store import STORE
from trainmake.errors import Stopped, is_out_of_memory

_FRUITLESS_TRIES = 3


def _note(output: str) -> Path:
    return STORE / "attempts" / value_hash(output)


@contextlib.contextmanager
def noted(output: str) -> Iterator[None]:
    """Around a job. One that is killed outright, most often for its memory, leaves `killed`."""
    note = _note(output)
    files.write_json(note, {"ending": "killed"})
    try:
        yield
    except BaseException as fault:
        if isinstance(fault, Stopped):
            ending = "saved" if fault.saved else "stopped"
        else:
            # More of the host's memory does not help a job that has filled its GPU.
            ending = "killed" if is_out_of_memory(fault) and "CUDA" not in str(fault) else "failed"
        with contextlib.suppress(OSError):
            files.write_json(note, {"ending": ending, "message": str(fault)})
        raise
    note.unlink(missing_ok=True)


class Retries:
    """The top-level run's count of each job's failures."""

    def __init__(self) -> None:
        self._fruitless: Counter[str] = Counter()
        self._kills: Counter[str] = Counter()

    def memory_factor(self, output: str) -> int:
        return 1 << self._kills[output]

    def should_retry(self, output: str) -> bool:
        note = files.read_json(_note(output)) or {"ending": "never started"}
        _note(output).unlink(missing_ok=True)
        self._fruitless[output] = 0 if note["ending"] == "saved" else self._fruitless[output] + 1
        self._kills[output] += note["ending"] == "killed"
        if note["ending"] == "failed":
            console.error(f"{output} is not retried, since it would fail again: {note['message']}")
            return False
        if self._fruitless[output] >= _FRUITLESS_TRIES:
            console.error(
                f"{output}: {_FRUITLESS_TRIES} tries in a row saved nothing (the last: {note['ending']}). Give the rule more `runtime` or `mem_mb`."
            )
            return False
        return True

    def watch(self, scheduler: Any) -> None:
        """Snakemake has no hook for this decision, so its error handler is wrapped."""
        handle = scheduler._handle_error

        def handle_error(job: Any, *args: Any, **kwargs: Any) -> None:
            if (
                job.restart_times
                and not job.is_group()
                and job.output
                and not self.should_retry(str(job.output[0]))
            ):
                job.attempt = job.restart_times + 1
            handle(job, *args, **kwargs)

        scheduler._handle_error = handle_error
