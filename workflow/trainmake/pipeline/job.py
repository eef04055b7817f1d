"""A job: what one run of a rule does. The first file that it writes names it."""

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
    """The path of its first output."""
    minutes: ClassVar[int] = 120
    """The time that it asks a scheduler for."""
    takes_turn: ClassVar[bool] = True
    """Whether it computes on every core, so that no other such job should run beside it."""
    slow_imports: ClassVar[tuple[str, ...]] = ()
    """Modules that it needs and that take seconds to load. A local run loads them once."""
    mem_mb = 2000
    uses_gpu = False
    """Whether it asks a scheduler for a GPU when the config names CUDA."""
    processes = 1
    """How many processes it runs as. The first calls `run`, and the others `assist`."""

    def __init__(self, graph: Graph, **wildcards: object) -> None:
        self.wildcards = wildcards
        self.output: Path = graph.results.root / self.pattern.format(**wildcards)

    @classmethod
    @abstractmethod
    def choices(cls, graph: Graph) -> dict[str, str]:
        """For each wildcard, a regular expression of the values that the config allows."""

    @classmethod
    def at(cls, graph: Graph, wildcards: Mapping[str, str]) -> Job:
        """The job with those wildcards. By default they are its arguments, in order."""
        return graph.job(cls, *wildcards.values())

    @abstractmethod
    def before(self, graph: Graph) -> Sequence[Job]:
        """The jobs that must finish first."""

    @abstractmethod
    def is_fresh(self, judge: Judge) -> bool:
        """Whether its outputs are what the config and the data now call for."""

    @abstractmethod
    def run(self, worker: Worker) -> None: ...

    def perform(self, worker: Worker) -> None:
        # Killing snakemake alone leaves its job running. The next run's job waits, so it writes last.
        with worker.store.lock(f"output-{value_hash(str(self.output))}", str(self.output)):
            self.run(worker)

    def assist(self, worker: Worker) -> None:
        raise NotImplementedError

    @property
    def towards(self) -> Job:
        """The job whose result it works for."""
        return self

    @property
    def series(self) -> str:
        """The same for jobs that continue each other's work, and so need the same memory."""
        return str(self.output)

    def missing_input(self) -> str | None:
        """Why the user's files that it reads cannot be listed, if they cannot."""
        return None

    def missing_library(self) -> str | None:
        """What to install, if this Python cannot run it."""
        return None

    def announcement(self) -> str | None:
        """What to tell the user at the end of a run that included it."""
        return None
