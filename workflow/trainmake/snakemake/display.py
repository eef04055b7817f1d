"""The console of a run: a few lines on trainmake's jobs, and Snakemake's own account of the user's."""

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
        """Whether the last job to fail was ours, and so has already said why."""

    def begin(self, coming: Sequence[ComingJob], jobs: Mapping[str, Job]) -> None:
        """`jobs` has trainmake's own jobs by their first outputs."""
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
        """Whether the console gets one of Snakemake's records. Some are told in fewer words."""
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
