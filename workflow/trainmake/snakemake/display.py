"""A run as a person wants to follow it, in place of Snakemake's account of each job."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from trainmake import console
from trainmake.errors import examples
from trainmake.pipeline.job import Job
from trainmake.pipeline.stage import Stage

_AFTER_A_FAILURE = ("RuleException", "Exiting because a job", "At least one job did not")
"""Snakemake's words after a job has failed. That job has already said why."""


class Display:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._begun = 0

    def begin(self, jobs: Sequence[Job]) -> None:
        self._jobs = {str(job.output): job for job in jobs}
        names: dict[str, dict[str, None]] = defaultdict(dict)
        for job in jobs:
            kind, name = _box(job)
            names[kind.partition(" ")[0]][name] = None
        console.say(f"{len(jobs)} jobs to run (`-p` shows Snakemake's own account):")
        for kind, listed in names.items():
            console.say(f"  {kind:<12} {examples(listed, 4)}")

    def keeps(self, record: logging.LogRecord) -> bool:
        """Whether the console gets one of Snakemake's records. Some are told in fewer words."""
        event, message = getattr(record, "event", None), str(record.msg)
        job = self._jobs.get(next(map(str, getattr(record, "output", ())), ""))
        if event == "job_info" and job:
            self._begun += 1
            console.show(f"job {self._begun} of {len(self._jobs)}: {' '.join(_box(job))}")
        elif event == "job_error" and job:
            logs = " ".join(map(str, getattr(record, "log", ())))
            console.say(f"{' '.join(_box(job))} did not finish. Its log is {logs}.")
            return False
        if record.levelno < logging.WARNING:
            return message.startswith("Nothing to be done")
        return not (self._jobs and any(words in message for words in _AFTER_A_FAILURE))


def _box(job: Job) -> tuple[str, str]:
    whole = job.towards
    return whole.box() if isinstance(whole, Stage) else (job.output.stem, str(job.output))
