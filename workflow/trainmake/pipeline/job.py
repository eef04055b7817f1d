"""A job: what one run of a rule does. A job is identified by its first output."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from trainmake.artifact.digest import value_hash
from trainmake.pipeline.judge import Judge
from trainmake.pipeline.paths import PathPattern
from trainmake.pipeline.worker import Worker

if TYPE_CHECKING:
    from trainmake.pipeline.graph import Graph


class Job(ABC):
    """A subclass is one kind of job. Its constructor takes the graph, and then typed arguments."""

    pattern: ClassVar[PathPattern]
    """The path of the job's first output."""
    minutes: ClassVar[int] = 120
    """The run time that the job requests from a scheduler."""
    takes_turn: ClassVar[bool] = True
    """Whether the job computes on every core, so that no other such job should run beside it."""
    slow_imports: ClassVar[tuple[str, ...]] = ()
    """Modules that the job needs and that take seconds to import. The fork server imports them once."""
    usually: ClassVar[str] = "under a minute"
    """How long the job may work without a step to count, for the line that it prints meanwhile."""
    mem_mb = 2000
    uses_gpu = False
    """Whether the job asks a scheduler for a GPU when the config names CUDA."""
    processes = 1
    """How many processes the job runs as. The first calls `run`, and the others call `assist`."""
    nodes = 1
    """How many of a cluster's machines those processes are spread over."""

    def __init__(self, graph: Graph, **wildcards: object) -> None:
        self.wildcards = wildcards
        self.output: Path = graph.results.root / self.pattern.format(**wildcards)

    @classmethod
    @abstractmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        """Return, for each wildcard, a regular expression of the values that the config allows."""

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        """Return the job for `wildcards`. By default they are the constructor's arguments, in order."""
        return graph.job(cls, *wildcards.values())

    @abstractmethod
    def before(self, graph: Graph) -> Sequence[Job]:
        """Return the jobs that must finish before this job starts."""

    @abstractmethod
    def is_fresh(self, judge: Judge) -> bool:
        """Whether the job's outputs are up to date with the config and the data."""

    @abstractmethod
    def run(self, worker: Worker) -> None: ...

    def perform(self, worker: Worker) -> None:
        # Killing snakemake leaves its job running. The next run's job waits here, so it writes last.
        with worker.store.lock(f"output-{value_hash(str(self.output))}", str(self.output)):
            self.run(worker)

    @property
    def activity(self) -> str:
        return f"still making {self.output}"

    def assist(self, worker: Worker) -> None:
        raise NotImplementedError

    @property
    def towards(self) -> Job:
        """The job whose result this job contributes to, such as a chunk's model."""
        return self

    def done_by(self, graph: Graph) -> Job:
        """Return the job that a later one waits for to get this job's outputs."""
        return self

    @property
    def series(self) -> str:
        """A key shared by jobs that continue each other's work, and so need the same memory."""
        return str(self.output)

    def missing_input(self) -> str | None:
        """Return why the user's files that the job reads cannot be listed, or None if they can."""
        return None

    def missing_library(self) -> str | None:
        """Return what to install if this Python cannot run the job, or None if it can."""
        return None

    def announcement(self) -> list[str]:
        """Return the lines to show at the end of a run that included this job."""
        return []
