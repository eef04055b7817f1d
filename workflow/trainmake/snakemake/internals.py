"""Everything that trainmake takes from Snakemake's own objects, beyond the rule language.

None of this is Snakemake's public interface. `tests/pipeline/test_engine.py` names whatever a new
release has moved.
"""

import functools
import logging
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trainmake import console


class Internals:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_module = not workflow.modifier.is_main_snakefile()

    # How it was started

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

        Snakemake chooses its executor after it has read the Snakefile, so ask no sooner.
        """
        workflow = self._workflow
        real = workflow.executor_plugin is not None and not (workflow.dryrun or workflow.touch)
        return real and self.is_top_level and self.runs_jobs_here

    @property
    def builds_for_a_person(self) -> bool:
        """Whether it also builds in its own work folder, and no flag has chosen what it prints."""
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
    def cores(self) -> int:
        """The lower of `--cores` and `-j`."""
        limits = self._workflow.resource_settings
        return int(min(filter(None, (limits.cores, limits.nodes)), default=1))

    @property
    def given_configfiles(self) -> list[Path]:
        return list(map(Path, self._workflow.config_settings.configfiles))

    @property
    def configfiles(self) -> list[Path]:
        """Those that a Snakefile names, and then those of `--configfile`, which win."""
        given = self.given_configfiles
        return [path for path in map(Path, self._workflow.configfiles) if path not in given] + given

    @property
    def config_arguments(self) -> list[str]:
        """Each `key=value` after `--config`, as it was typed."""
        return list(self._workflow.config_settings.config_args)

    # Steering it

    def limit_resource(self, name: str, default: int) -> None:
        if name not in self._workflow.global_resources:
            self._workflow.register_resource(name, default)

    def amend_resources(self, amend: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Pass each job's resources through `amend`, after a profile's have been laid over its rule's."""

        def amended(expand: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            resources = expand(*args, **kwargs)
            return type(resources)(fromdict=amend(dict(resources.items())))

        for rule in self._workflow.rules:
            rule.expand_resources = functools.partial(amended, rule.expand_resources)

    def force(self, output: str) -> None:
        """Have a job run whatever its files' times say. Call it while the graph is being built."""
        self._workflow.dag.forcefiles.add(output)

    def outputs_to_make(self) -> list[str]:
        """The first output of each job that will run."""
        return [str(job.output[0]) for job in self._workflow.dag.needrun_jobs() if job.output]

    def filter_console(self, keep: Callable[[logging.LogRecord], bool]) -> None:
        """Only if it builds for a person. Snakemake's log file still gets every record."""
        held: list[logging.LogRecord] = []

        def passes(handler: logging.Handler, record: logging.LogRecord) -> bool:
            # Its header comes just before the executor is known.
            if self._workflow.executor_plugin is None:
                if is_header := getattr(record, "event", None) == "workflow_started":
                    held.append(record)
                return not is_header
            if self.builds_for_a_person:
                return keep(record)
            while held:
                handler.handle(held.pop())
            return True

        for handler in self._console_handlers():
            handler.addFilter(functools.partial(passes, handler))

    def _console_handlers(self) -> list["logging.StreamHandler[Any]"]:
        return [
            handler
            for handler in logging.getLogger("snakemake.logging").handlers
            if isinstance(handler, logging.StreamHandler)
            and not isinstance(handler, logging.FileHandler)
        ]

    def finished_outputs(self) -> list[str]:
        return [str(path) for job in self._workflow.dag.finished_jobs for path in job.output]

    def decide_retries(self, should_retry: Callable[[str], bool]) -> None:
        """Ask `should_retry`, with a failed job's first output, before any of its retries is used."""
        scheduler = self._workflow.scheduler
        handle = scheduler._handle_error

        def handle_error(job: Any, *args: Any, **kwargs: Any) -> None:
            ours = job.restart_times and not job.is_group() and job.output
            if ours and not should_retry(str(job.output[0])):
                job.attempt = job.restart_times + 1
            handle(job, *args, **kwargs)

        scheduler._handle_error = handle_error

    def survive_preemption(self) -> None:
        """The SLURM plugin waits for a preempted job to be requeued, which a cancelled one never is."""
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
        """Its SIGTERM handler takes a lock, and hangs if its own thread already has that."""
        self._workflow.scheduler._lock = threading.RLock()

    def survive_lost_output(self) -> None:
        """It logs a job's end before it counts it, so with a broken pipe it would wait for ever."""
        for handler in self._console_handlers():
            handler.setStream(console.Lossy(handler.stream))
        sys.stdout, sys.stderr = console.Lossy(sys.stdout), console.Lossy(sys.stderr)
