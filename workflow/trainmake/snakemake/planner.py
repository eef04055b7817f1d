"""What the rules ask of the package: each job's files, resources and command, and whether it must run."""

import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from trainmake import console, layout
from trainmake.artifact.publish import save_edits
from trainmake.config import layers
from trainmake.config.advice import ignored_settings
from trainmake.config.reading import read_yaml
from trainmake.errors import UserError, explain
from trainmake.pipeline import workfolders
from trainmake.pipeline.fetcher import Fetcher
from trainmake.pipeline.graph import Graph, State
from trainmake.pipeline.job import Job
from trainmake.pipeline.outdated import require_upgraded
from trainmake.pipeline.plan import LAST_LINE, Plan
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.validation import validate
from trainmake.snakemake import retries
from trainmake.snakemake.display import Display
from trainmake.snakemake.forks import Forks
from trainmake.snakemake.internals import Internals
from trainmake.snakemake.resources import Resources, scheduled

_PLAN_VARIABLE = "TRAINMAKE_PLAN"
_SHARED_FOLDER = (
    "trainmake's jobs must all see one work folder, so no setting lets an executor without a shared "
    "file system run them. Use one machine, or a cluster whose nodes share that folder."
)


class Named(Protocol):
    """Snakemake's wildcards and resources."""

    def items(self) -> Iterator[tuple[str, Any]]: ...


@contextlib.contextmanager
def _one_message() -> Iterator[None]:
    """Print a user's error as one message and exit. Snakemake adds a traceback to all but SystemExit."""
    try:
        yield
    except (UserError, OSError) as fault:
        console.error(explain(fault) or str(fault), getattr(fault, "excerpt", ""))
        raise SystemExit(1) from None


def _with_companions(first: Path, names: Sequence[str]) -> list[str]:
    """Return `first`, the file that it describes if it is a sidecar, and the files `names` beside it."""
    described = [str(first).removesuffix(".meta.json")] if first.name.endswith(".meta.json") else []
    return [str(first), *described, *(str(first.parent / name) for name in names)]


class Planner:
    def __init__(
        self, workflow: object, overrides: Mapping[str, Any], kinds: Sequence[type[Job]]
    ) -> None:
        self._snakemake = Internals(workflow)
        self._snakemake.survive_lost_output()
        self._display = Display()
        self._snakemake.filter_console(self._display.keeps)
        with _one_message():
            if self._snakemake.has_default_storage:
                raise UserError(
                    f"--default-storage-provider cannot be used. {_SHARED_FOLDER} To keep a copy of "
                    "finished work in a bucket, set `remote` in config.yaml and run `trainmake push`."
                )
            self.graph = Graph(self._plan(overrides), kinds)
            self._listed = self.graph.listed  # lists the files of every dataset and source
            if self._snakemake.is_top_level:
                require_upgraded(self.graph)
            self._plan_path = self.graph.plan.save()
        for warning in ignored_settings(self.graph.config) if self._snakemake.is_top_level else ():
            console.warn(warning)
        self._resources = Resources(self._snakemake, self.graph.config.device)
        self._forks = Forks(self._snakemake, self._resources)
        self._state = State(self.graph)
        self._retries = retries.Retries(self._state.store)
        self._held = contextlib.ExitStack()
        self._places: dict[Job | None, int] = {stage: n for n, stage in enumerate(self._listed)}
        self._planned: dict[str, Job] = {}
        workfolders.register(self._state.store)
        # A cluster job parses the Snakefile again, and finds the plan through this variable.
        os.environ[_PLAN_VARIABLE] = str(self._plan_path)
        if self._snakemake.is_cluster_job:
            # SLURM signals every process of a step, and ends the step if this process dies.
            signal.signal(signal.SIGUSR1, lambda number, frame: None)
        # Snakemake walks a chain of chunks recursively.
        chunks = sum(model.chunk_count() for model in self.graph.config.models.values())
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 2000 + 20 * chunks))

    def _plan(self, overrides: Mapping[str, Any]) -> Plan:
        snakemake = self._snakemake
        if not snakemake.is_top_level and _PLAN_VARIABLE in os.environ:
            return Plan.read(Path(os.environ[_PLAN_VARIABLE]))
        for path in () if snakemake.is_module else snakemake.given_configfiles:
            read_yaml(path)  # refuse repeated keys, which Snakemake's own reader accepts
        overrides = layers.reread(overrides, snakemake.configfiles, snakemake.config_arguments)
        return Plan(validate(overrides)) if snakemake.is_module else Plan.here(overrides)

    def rules_are_defined(self) -> None:
        self._snakemake.claim_rules()
        self._snakemake.amend_resources(scheduled)
        self._snakemake.around_run(self._start, self._finish)

    def _start(self) -> None:
        with _one_message():
            if not self._snakemake.shares_files:
                raise UserError(_SHARED_FOLDER)
            if not self._held.enter_context(self._state.store.claim()):
                raise UserError(
                    f"another snakemake is already running in {self._state.store.claimant()}. Wait for it or stop it; nothing is lost either way."
                )
            LAST_LINE.touch()
        Fetcher(self._state.store, self.graph.config.remote).try_again()
        self._snakemake.decide_retries(self._should_retry)
        self._snakemake.survive_preemption()
        self._snakemake.survive_sigterm()
        coming = sorted(self._snakemake.coming_jobs(), key=lambda job: self._place(job.output))
        for job in (self._planned.get(each.output) for each in coming):
            if job and job.towards:  # Snakemake deletes a job's outputs before it starts
                save_edits(job.towards.output)
        self._forks.begin(
            self._planned[job.output] for job in coming if job.output in self._planned
        )
        if self._snakemake.has_brief_console:
            self._display.begin(coming, self._planned)

    def _place(self, output: str) -> tuple[int, str]:
        """Return a sort key that puts each stage's jobs after those of its inputs, and other jobs last."""
        job = self._planned.get(output)
        return self._places.get(job and job.towards, len(self._places)), output

    def _should_retry(self, output: str) -> bool:
        job = self._planned.get(output)
        return self._retries.should_retry(output, job.series if job else output)

    def _finish(self) -> None:
        """Say what this run made."""
        console.show("")
        for output in sorted(
            self._planned.keys() & self._snakemake.finished_outputs(), key=self._place
        ):
            for line in self._planned[output].announcement():
                console.say(line)

    # A rule's files

    def outputs(self, kind: type[Job], *names: str) -> list[str]:
        """Return a rule's outputs. `names` are the files in the result's folder that can be targets."""
        return _with_companions(self.graph.results.root / kind.pattern.text, names)

    def listed(self, kind: type[Stage], *names: str) -> list[str]:
        """Return the files of every stage of a kind that the config asks for."""
        stages = [stage for stage in self._listed if isinstance(stage, kind)]
        jobs = dict.fromkeys(stage.done_by(self.graph) for stage in stages)
        return [path for job in jobs for path in _with_companions(job.output, names)]

    def inputs(self, kind: type[Job], *, reads: type[Stage] | None = None) -> list[object]:
        """Return a rule's inputs: the stage `reads` with the same wildcards, and a function for the rest.

        The function forces stale jobs. A fresh job that Snakemake reruns anyway only publishes again.
        `ancient` would prevent those reruns, but Snakemake then skips the forced jobs behind it.
        """
        named = self.outputs(reads)[:1] if reads else []

        def others(wildcards: Named) -> list[str]:
            job = self._job(kind, wildcards)
            with _one_message():
                self._judge(job)
                earlier = (each.done_by(self.graph) for each in job.before(self.graph))
                paths = dict.fromkeys(str(each.output) for each in earlier if each is not job)
            given = [pattern.format(**dict(wildcards.items())) for pattern in named]
            return [path for path in paths if path not in given]

        return [*named, others]

    def _job(self, kind: type[Job], wildcards: Named) -> Job:
        with _one_message():
            return self.graph.find(self.outputs(kind)[0].format(**dict(wildcards.items())))

    def _judge(self, job: Job) -> None:
        if not self._snakemake.is_top_level or str(job.output) in self._planned:
            return
        self._planned[str(job.output)] = job
        self._resources.count_cards()
        if job.is_fresh(self._state):
            return
        self._snakemake.force(str(job.output))
        # With --keep-going the job itself fails, and the other targets are built.
        if not self._snakemake.keeps_going:
            library = None if self._snakemake.uses_conda else job.missing_library()
            problem = job.missing_input() or library
            if problem:
                raise UserError(problem)

    # A rule's other directives

    def constraints(self, kind: type[Job]) -> dict[str, str]:
        with _one_message():
            return self.graph.choices(kind)

    def resources(self, kind: type[Job]) -> dict[str, int | Callable[[Named], int]]:
        """Return the resources that a rule's jobs request. A profile's `set-resources` overrides these."""

        def of_job(amount: Callable[[Job], int]) -> Callable[[Named], int]:
            return lambda wildcards: amount(self._job(kind, wildcards))

        def memory(job: Job) -> int:
            return (
                job.mem_mb * self._retries.memory_factor(job.series) // self._resources.nodes(job)
            )

        return {
            "local_jobs": of_job(self._resources.local_jobs),
            "mem_mb": of_job(memory),
            "runtime": kind.minutes,
            "nodes": of_job(self._resources.nodes),  # even 1, or SLURM could spread the cards
            "gpu": of_job(self._resources.gpu),
            "cards": of_job(self._resources.cards),
        }

    def threads(self, kind: type[Job] | None = None) -> Callable[[Named], int]:
        """Return a rule's `threads` function. Pass `kind` if the rule's jobs can use a GPU."""
        return lambda wildcards: self._resources.threads(
            self._job(kind, wildcards) if kind else None
        )

    def environment(self, wildcards: Named) -> str | None:
        if not self._snakemake.uses_conda:
            return None  # Snakemake would still read braces in the path as wildcards
        own = Path("envs/trainmake.yaml").absolute()
        return str(own if own.exists() else layout.ROOT / "envs" / "trainmake.yaml")

    def command(
        self, wildcards: Named, output: Sequence[str], threads: int, resources: Named
    ) -> str:
        """Return a job's command. A change causes no rerun: Snakemake ignores params that take `output`."""
        python = "python" if self._snakemake.uses_conda else sys.executable
        words = layout.command("job", self._plan_path, output[0], python=python)
        job = self.graph.find(output[0])
        options = self._resources.options(job, dict(resources.items()))
        options += self._forks.options(job, threads)
        options += ["--brief"] if self._snakemake.has_brief_console else []
        return shlex.join([*words, *options, "--threads", str(threads)])
