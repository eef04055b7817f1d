"""A part: a job that does some of a stage's work in the store, and outputs only a JSON receipt."""

from abc import abstractmethod
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.meta import FORMAT
from trainmake.artifact.store import Entry
from trainmake.pipeline.job import Job
from trainmake.pipeline.judge import Judge
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker


class Part(Job):
    stage: Stage
    """The stage in whose store entry this job works."""
    whole: Stage
    """The published result that this job contributes to."""

    @abstractmethod
    def work(self, worker: Worker) -> dict[str, Any]:
        """Do the work, and return the receipt, which has the entry's `fingerprint`."""

    @abstractmethod
    def is_stored(self, entry: Entry) -> bool:
        """Whether the store entry still holds this job's work."""

    @property
    def towards(self) -> Job:
        return self.whole

    @property
    def series(self) -> str:
        return str(self.output.parent)

    def run(self, worker: Worker) -> None:
        files.write_json(self.output, {"format": FORMAT, **self.work(worker)})

    def is_fresh(self, judge: Judge) -> bool:
        finished, wanted = judge.current(self.whole), judge.wanted(self.stage)
        if wanted is None or not self.output.exists():
            return finished is not None
        receipt = files.read_json(self.output)
        if not isinstance(receipt, dict) or receipt.get("fingerprint") != wanted.fingerprint:
            return False
        return finished is not None or (
            all(map(judge.current, self.stage.upstream))
            and self.is_stored(judge.store.entry(wanted.fingerprint))
        )
