"""A run's console output: short lines for trainmake's jobs, and Snakemake's usual log for the user's."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from trainmake import console, layout
from trainmake.errors import examples
from trainmake.pipeline.job import Job
from trainmake.pipeline.stage import Stage
from trainmake.snakemake.internals import ComingJob

_CLOSING_WORDS = ("Exiting because a job", "At least one job did not")


class Display:
    def __init__(self) -> None:
        self._labels: dict[str, tuple[str, str]] = {}
        """The kind and the name of each of our jobs, by its first output."""
        self._total = self._begun = 0
        self._explained = False
        """Whether the last job to fail was trainmake's, and so has already printed its error."""

    def begin(self, coming: Sequence[ComingJob], jobs: Mapping[str, Job]) -> None:
        """Print a summary of the coming jobs. `jobs` has trainmake's own jobs, by first output."""
        self._total = len(coming)
        names: dict[str, dict[str, None]] = defaultdict(dict)
        for each in coming:
            kind, name = _label(jobs[each.output]) if each.output in jobs else ("rule", each.rule)
            names[kind.partition(" ")[0]][name] = None
            if each.is_ours:
                self._labels[each.output] = kind, name
        console.say(f"{self._total} jobs to run (`-p` shows Snakemake's own account):")
        for kind, listed in names.items():
            console.say(f"  {kind:<12} {examples(listed, 4)}")

    def keeps(self, record: logging.LogRecord) -> bool:
        """Whether a Snakemake log record goes to the console. Some are replaced by a shorter line."""
        event, message = getattr(record, "event", None), str(record.msg)
        label = " ".join(self._labels.get(next(map(str, getattr(record, "output", ())), ""), ()))
        if event == "job_info" and self._begun < self._total:
            self._begun += 1
            console.show(label and f"job {self._begun} of {self._total}: {label}")
            return not label
        if event == "job_error":
            if label:
                logs = " ".join(map(str, getattr(record, "log", ())))
                console.say(f"{label} did not finish. Its log is {logs}.")
            self._explained = bool(label)
            return not label
        if record.levelno < logging.WARNING:
            from_user = Path(record.pathname).suffix != ".py"  # a Snakefile's own `logger.info`
            return from_user or message.startswith(("Nothing to be done", "Trying to restart"))
        if message.startswith("RuleException") and layout.LAUNCHER.name in message:
            return False
        return not (self._explained and any(words in message for words in _CLOSING_WORDS))


def _label(job: Job) -> tuple[str, str]:
    whole = job.towards
    return whole.box() if isinstance(whole, Stage) else (job.output.stem, str(job.output))
