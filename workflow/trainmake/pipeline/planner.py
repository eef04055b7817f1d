"""What the rules ask of the package: each job's inputs, settings, resources and command."""

import contextlib
import os
import re
import shlex
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from trainmake import console, layout
from trainmake.artifact import files, locks
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import Meta
from trainmake.artifact.store import RUN_LOCK
from trainmake.config import layers
from trainmake.errors import UserError, explain
from trainmake.export.formats.registry import FORMATS
from trainmake.pipeline import attempts, resources
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import SCRATCH, Plan, validate
from trainmake.pipeline.stamps import Stamps
from trainmake.pipeline.targets import Job, Targets

_PLAN_VARIABLE = "TRAINMAKE_PLAN"


@contextlib.contextmanager
def _one_message() -> Iterator[None]:
    """Snakemake would wrap an exception in a traceback, and lets SystemExit through."""
    try:
        yield
    except (UserError, OSError) as fault:
        console.error(explain(fault) or str(fault))
        raise SystemExit(1) from None


class Planner:
    def __init__(self, workflow: Any, overrides: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._held = contextlib.ExitStack()
        self._retries = attempts.Retries()
        self._checked: set[str] = set()
        with _one_message():
            plan = self._plan(overrides)
            self.config, self.graph = plan.config, Graph(plan)
            self.targets = Targets(self.graph)
            self._path, self._stamps = plan.save(), Stamps(self.graph)
        if "local_jobs" not in workflow.global_resources:
            workflow.register_resource("local_jobs", 1)
        # A cluster job parses the Snakefile again, and inherits these.
        os.environ[_PLAN_VARIABLE] = str(self._path)
        if workflow.remote_exec:
            # SLURM signals every process of a step, and ends the step when this one dies.
            signal.signal(signal.SIGUSR1, lambda number, frame: None)
        # Snakemake walks a chain of chunks recursively.
        longest = sum(len(self.targets.chunks(name)) for name in self.config.models)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 2000 + 20 * longest))

    def _plan(self, overrides: Mapping[str, Any]) -> Plan:
        if not self._workflow.is_main_process and _PLAN_VARIABLE in os.environ:
            return Plan.read(Path(os.environ[_PLAN_VARIABLE]))
        arguments = self._workflow.config_settings.config_args
        overrides = layers.reread(overrides, map(Path, self._workflow.configfiles), arguments)
        if not self._workflow.modifier.is_main_snakefile():
            return Plan(validate(overrides))
        return Plan.here(overrides)

    def start(self) -> None:
        with _one_message():
            if not self._held.enter_context(locks.attempt(RUN_LOCK)):
                raise UserError(
                    "another snakemake is already running in this folder. Wait for it or stop it; nothing is lost either way."
                )
        self._retries.watch(self._workflow.scheduler)
        # Snakemake's SIGTERM handler takes this lock, and hangs if its own thread already has it.
        self._workflow.scheduler._lock = threading.RLock()

    def finish(self) -> None:
        """Say what this run made, and where the pictures are."""
        made = {str(path) for job in self._workflow.dag.finished_jobs for path in job.output}
        for name in self.config.models:
            folder = self.graph.model(name).path
            for path in sorted(
                path
                for path in made
                if re.fullmatch(rf"results/{name}\.(onnx|pte|int8\.pte)", path)
            ):
                console.say(f"{path} passed its checks; {path}.meta.json is its record")
            if str(folder / "DONE") in made and (pictures := sorted(folder.glob("*.png"))):
                console.say(f"pictures of {name}: {' '.join(map(str, pictures))}")
        if "results/report.html" in made:
            console.say("open results/report.html to see everything")

    # Wildcard constraints and target lists

    @staticmethod
    def one_of(names: Iterable[str]) -> str:
        return "|".join(map(re.escape, names)) or "(?!)"

    def datasets(self, *kinds: str) -> str:
        return self.one_of(
            name
            for name, dataset in self.config.datasets.items()
            if not kinds or dataset.kind in kinds
        )

    def sources(self, *, hub: bool) -> str:
        return self.one_of(
            name for name, stage in self.graph.sources.items() if bool(stage.settings) == hub
        )

    def teachers(self) -> str:
        return self.one_of(
            name for name, model in self.config.models.items() if model.dataset(self.config)
        )

    def model_groups(self) -> list[tuple[str, str, list[str]]]:
        """Models that publish the same files share a rule: its name, their names, and the files."""
        groups = defaultdict(list)
        for name, model in self.config.models.items():
            recipe = "custom" if ":" in model.recipe else model.recipe
            trained = ("last.safetensors", "metrics.csv") if model.plan_phases() else ()
            published = ("meta.json", "DONE", *model.network_files, *trained, *model.extra_files)
            groups[f"{'import' if model.given else 'finish'}_{recipe}", published].append(name)
        return [
            (rule, self.one_of(names), list(published))
            for (rule, published), names in groups.items()
        ]

    def exports(self) -> list[str]:
        return [
            str(path) for stage in self.graph.exports() for path in (stage.path, stage.meta_path)
        ]

    def finished_models(self) -> list[str]:
        return [str(self.graph.model(name).path / "DONE") for name in self.config.models]

    def teacher_outputs(self) -> list[str]:
        return [
            str(stage.path / name)
            for stage in self.graph.teachers()
            for name in ("meta.json", "outputs.npy", "rows.jsonl")
        ]

    def report_inputs(self, wildcards: Any) -> list[str]:
        return [
            *self.exports(),
            *(str(self.graph.model(name).meta_path) for name in self.config.models),
            self._stamps.everything,
        ]

    # Directives. Each takes the pattern of the rule's first output.

    def _job(self, pattern: str, wildcards: Any) -> Job:
        with _one_message():
            return self.targets.job(pattern.format(**dict(wildcards.items())))

    def inputs(self, pattern: str) -> Callable[[Any], list[str]]:
        def paths(wildcards: Any) -> list[str]:
            job = self._job(pattern, wildcards)
            with _one_message():
                self._refuse_early(job)
                return [
                    *(earlier.output for earlier in self.targets.before(job)),
                    self._stamps.of(job.stage),
                ]

        return paths

    def _refuse_early(self, job: Job) -> None:
        stage = job.stage
        if stage.target not in self._checked:
            self._checked.add(stage.target)
            Meta.read(stage.meta_path)  # a newer format must not be overwritten
        # With --keep-going the job itself fails, and the other targets are built.
        if getattr(self._workflow.execution_settings, "keep_going", False):
            return
        if problem := self.graph.plan.missing.get(stage.args.get("key", "")):
            raise UserError(problem)
        if (
            stage.kind == "export"
            and not self._conda
            and (missing := FORMATS[stage.settings["format"]].missing_library())
        ):
            raise UserError(missing)

    def settings(self, pattern: str) -> Callable[[Any], dict[str, Any]]:
        def written(wildcards: Any) -> dict[str, Any]:
            stage = self._job(pattern, wildcards).stage
            return {"version": stage.version, **stage.settings}

        return written

    def mem_mb(self, pattern: str) -> Callable[[Any], int]:
        def memory(wildcards: Any) -> int:
            job = self._job(pattern, wildcards)
            return resources.mem_mb(job, self.config) * self._retries.memory_factor(job.output)

        return memory

    def gpus(self, pattern: str) -> Callable[[Any], int]:
        def count(wildcards: Any) -> int:
            return resources.gpus(self._job(pattern, wildcards), self.config)

        return count

    def threads(self, wildcards: Any) -> int:
        if self._workflow.remote_exec or not self._workflow.local_exec:
            return resources.CLUSTER_THREADS
        limits = self._workflow.resource_settings
        return int(min(filter(None, (limits.cores, limits.nodes)), default=1))

    def turn(self, wildcards: Any) -> int:
        """Local jobs take turns, each with every core, so two never share the cores or a GPU.

        `threads` cannot say this: given both `cores` and `-j`, Snakemake counts only jobs.
        """
        return int(self._workflow.local_exec)

    @property
    def _conda(self) -> bool:
        return any(
            method.name == "CONDA"
            for method in self._workflow.deployment_settings.deployment_method
        )

    def environment(self, wildcards: Any) -> str | None:
        if not self._conda:
            return None  # Snakemake would still read braces in its path as wildcards
        own = Path("envs/trainmake.yaml").absolute()
        return str(own if own.exists() else layout.ROOT / "envs" / "trainmake.yaml")

    def command(self, wildcards: Any, output: Any, threads: int, resources: Any) -> str:
        """Snakemake ignores changes to a parameter that takes `output`, so this reruns nothing."""
        # A conda environment gets the package alone, not the libraries that are installed beside it.
        folder = SCRATCH.absolute() / "path" / value_hash(str(layout.PACKAGE))
        if not (folder / "trainmake").exists():
            with files.replacing(folder / "trainmake") as link:
                link.symlink_to(layout.PACKAGE)
        search = os.pathsep.join(
            filter(None, [str(folder.relative_to(Path.cwd())), os.environ.get("PYTHONPATH")])
        )
        python = "python" if self._conda else sys.executable
        gpu = ["--gpu"] if resources.get("gpu") or "gpu" in str(resources.get("gres", "")) else []
        words = [
            "env",
            f"PYTHONPATH={search}",
            python,
            "-P",
            "-m",
            "trainmake",
            "job",
            str(self._path),
            str(output[0]),
            "--threads",
            str(threads),
        ]
        return shlex.join(words + gpu)
