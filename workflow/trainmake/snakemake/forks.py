"""Which of a run's jobs are forked from its fork server."""

import sys
import uuid
from collections.abc import Iterable

from trainmake.compute import forkserver
from trainmake.pipeline.job import Job
from trainmake.snakemake.internals import Internals
from trainmake.snakemake.resources import Resources


class Forks:
    def __init__(self, snakemake: Internals, resources: Resources) -> None:
        self._snakemake = snakemake
        self._resources = resources
        self._name = f"trainmake-{uuid.uuid4().hex}"

    def _suits(self, job: Job) -> bool:
        """Whether a job can be forked. Forks are unsafe on macOS or with a GPU, and cannot change Python."""
        snakemake = self._snakemake
        plain = snakemake.builds_here and not (snakemake.uses_conda or snakemake.is_module)
        alone = bool(job.slow_imports) and job.processes == 1
        return alone and plain and sys.platform == "linux" and not self._resources.has_cards

    def begin(self, jobs: Iterable[Job]) -> None:
        """Start the fork server, if at least two of `jobs` can be forked."""
        forked = list(filter(self._suits, jobs))
        if len(forked) > 1:
            modules = {module for job in forked for module in job.slow_imports}
            forkserver.start(self._name, sorted(modules), self._snakemake.cores)

    def options(self, job: Job, threads: int) -> list[str]:
        """Return a job's fork-server flags. A fork inherits the server's thread count, so it must match."""
        is_forked = self._suits(job) and threads == self._snakemake.cores
        return ["--forkserver", self._name] if is_forked else []
