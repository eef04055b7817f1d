"""Everything that trainmake takes from Snakemake's own objects, beyond the rule language.

None of this is Snakemake's public interface. pyproject.toml therefore allows only the tested
minor release, and `tests/snakemake/test_internals.py` reports what a new release has moved.
"""

import functools
import logging
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from trainmake import console


class ComingJob(NamedTuple):
    rule: str
    output: str
    """The job's first output, or "" if it has no outputs."""
    is_ours: bool


class Internals:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_module = not workflow.modifier.is_main_snakefile()
        self._earlier_rules = set(workflow.rules)
        self._own_rules: set[Any] = set()

    # How Snakemake was started

    @property
    def is_top_level(self) -> bool:
        """False in the Snakemake that a cluster job starts around its command."""
        return bool(self._workflow.is_main_process)

    @property
    def is_cluster_job(self) -> bool:
        return bool(self._workflow.remote_exec)

    @property
    def runs_jobs_here(self) -> bool:
        return bool(self._workflow.local_exec)

    @property
    def builds_here(self) -> bool:
        """Whether this is a top-level run of real jobs on this machine.

        Snakemake chooses its executor after reading the Snakefile, so this is False until then.
        """
        workflow = self._workflow
        real = workflow.executor_plugin is not None and not (workflow.dryrun or workflow.touch)
        return real and self.is_top_level and self.runs_jobs_here

    @property
    def has_brief_console(self) -> bool:
        """Whether to keep the console brief: a local build, not a module, and no output flag given."""
        shown = self._workflow.output_settings
        chosen = shown.verbose or shown.printshellcmds or shown.quiet
        return self.builds_here and not (chosen or self.is_module)

    @property
    def keeps_going(self) -> bool:
        settings = self._workflow.execution_settings
        return settings is not None and bool(settings.keep_going)

    @property
    def uses_conda(self) -> bool:
        methods = self._workflow.deployment_settings.deployment_method
        return any(method.name == "CONDA" for method in methods)

    @property
    def has_default_storage(self) -> bool:
        settings = self._workflow.storage_settings
        return settings is not None and settings.default_storage_provider is not None

    @property
    def shares_files(self) -> bool:
        """Whether jobs see the work folder. The answer is valid only once the executor is chosen."""
        return any(
            use.name == "INPUT_OUTPUT" for use in self._workflow.storage_settings.shared_fs_usage
        )

    @property
    def cores(self) -> int:
        """The lower of `--cores` and `-j`."""
        limits = self._workflow.resource_settings
        return int(min(filter(None, (limits.cores, limits.nodes)), default=1))

    @property
    def given_configfiles(self) -> list[Path]:
        return list(map(Path, self._workflow.config_settings.configfiles))

    @property
    def configfiles(self) -> list[Path]:
        """The config files that a Snakefile names, and then those of `--configfile`, which override them."""
        given = self.given_configfiles
        return [path for path in map(Path, self._workflow.configfiles) if path not in given] + given

    @property
    def config_arguments(self) -> list[str]:
        """Each `key=value` after `--config`, as it was typed."""
        return list(self._workflow.config_settings.config_args)

    # Steering Snakemake

    def claim_rules(self) -> None:
        """Mark the rules that were defined since this object was made as trainmake's own."""
        self._own_rules = set(self._workflow.rules) - self._earlier_rules

    def around_run(self, start: Callable[[], None], finish: Callable[[], None]) -> None:
        """Call `start` before the user's `onstart`, and `finish` before their `onsuccess`.

        A Snakefile keeps only its last handler of each kind, so ours are chained to the user's when
        the run begins. `--no-hooks` skips only the user's. A module gets no handlers, as in Snakemake.
        """
        workflow, execute = self._workflow, self._workflow.execute

        def in_turn(ours: Callable[[], None], theirs: Callable[[Any], None], log: Any) -> None:
            ours()
            theirs(log)

        def execute_with_handlers(*args: Any, **kwargs: Any) -> Any:
            if workflow.execution_settings.no_hooks:
                workflow.execution_settings.no_hooks = False
                workflow._onstart = workflow._onsuccess = workflow._onerror = lambda log: None
            workflow._onstart = functools.partial(in_turn, start, workflow._onstart)
            workflow._onsuccess = functools.partial(in_turn, finish, workflow._onsuccess)
            return execute(*args, **kwargs)

        if self.is_top_level and not self.is_module:
            workflow.execute = execute_with_handlers

    def limit_resource(self, name: str, default: int) -> None:
        if name not in self._workflow.global_resources:
            self._workflow.register_resource(name, default)

    def amend_resources(self, amend: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Pass our jobs' resources through `amend`, after a profile has overridden the rule's values."""

        def amended(expand: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            resources = expand(*args, **kwargs)
            return type(resources)(fromdict=amend(dict(resources.items())))

        for rule in self._own_rules:
            rule.expand_resources = functools.partial(amended, rule.expand_resources)

    def force(self, output: str) -> None:
        """Force a job to run, whatever its files' times. Call this while Snakemake builds its graph."""
        self._workflow.dag.forcefiles.add(output)

    def coming_jobs(self) -> list[ComingJob]:
        """Return the jobs that will run, leaving out rules that only name targets."""
        return [
            ComingJob(job.rule.name, next(map(str, job.output), ""), job.rule in self._own_rules)
            for job in self._workflow.dag.needrun_jobs()
            if not job.is_norun
        ]

    def filter_console(self, keep: Callable[[logging.LogRecord], bool]) -> None:
        """Filter the console with `keep` if `has_brief_console`. The log file still gets every record."""
        held: list[logging.LogRecord] = []

        def passes(handler: logging.Handler, record: logging.LogRecord) -> bool:
            # Snakemake prints its header just before the executor is known.
            if self._workflow.executor_plugin is None:
                is_header = getattr(record, "event", None) == "workflow_started"
                if is_header:
                    held.append(record)
                return not is_header
            if self.has_brief_console:
                return keep(record)
            while held:
                handler.handle(held.pop())
            return True

        for handler in self._console_handlers():
            handler.addFilter(functools.partial(passes, handler))

    def _console_handlers(self) -> list["logging.StreamHandler[Any]"]:
        handlers = logging.getLogger("snakemake.logging").handlers
        streams = [each for each in handlers if isinstance(each, logging.StreamHandler)]
        return [each for each in streams if not isinstance(each, logging.FileHandler)]

    def finished_outputs(self) -> list[str]:
        return [str(path) for job in self._workflow.dag.finished_jobs for path in job.output]

    def decide_retries(self, should_retry: Callable[[str], bool]) -> None:
        """Have the scheduler call `should_retry(first output)` before it retries a failed job of ours."""
        scheduler = self._workflow.scheduler
        handle = scheduler._handle_error

        def handle_error(job: Any, *args: Any, **kwargs: Any) -> None:
            ours = not job.is_group() and job.rule in self._own_rules
            if ours and job.restart_times and not should_retry(str(job.output[0])):
                job.attempt = job.restart_times + 1
            handle(job, *args, **kwargs)

        scheduler._handle_error = handle_error

    def survive_preemption(self) -> None:
        """Report preempted jobs as cancelled, or the SLURM plugin waits for a requeue that never comes."""
        plugin: Any = sys.modules.get("snakemake_executor_plugin_slurm")
        if plugin is None or getattr(self._workflow.executor_settings, "requeue", False):
            return
        query = plugin.query_job_status

        async def query_job_status(*args: Any) -> Any:
            states, seconds = await query(*args)
            for job, state in (states or {}).items():
                states[job] = state.replace("PREEMPTED", "CANCELLED")
            return states, seconds

        plugin.query_job_status = query_job_status

    def survive_sigterm(self) -> None:
        """Make the scheduler's lock reentrant, or its SIGTERM handler hangs when the lock is already held."""
        self._workflow.scheduler._lock = threading.RLock()

    def survive_lost_output(self) -> None:
        """Ignore broken pipes, which would hang the run: Snakemake logs a job's end before counting it."""
        for handler in self._console_handlers():
            handler.setStream(console.Lossy(handler.stream))
        sys.stdout, sys.stderr = console.Lossy(sys.stdout), console.Lossy(sys.stderr)
