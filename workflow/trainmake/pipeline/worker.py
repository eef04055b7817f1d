"""What every job is given: its machine and its results folder, but never the config."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from trainmake import console
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import Meta, run_facts
from trainmake.artifact.publish import Result, publish
from trainmake.artifact.store import Entry, Results, Store
from trainmake.data.hashes import Guard
from trainmake.errors import UserError
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.job import Job
from trainmake.pipeline.plan import Plan
from trainmake.pipeline.stage import Stage, Summary
from trainmake.pipeline.supply import Supply

if TYPE_CHECKING:
    from trainmake.compute.hardware import Hardware
    from trainmake.compute.team import Team


@dataclass(kw_only=True)
class Worker:
    results: Results
    threads: int
    device: str
    deterministic: bool
    supply: Supply
    needs_gpu: bool = False
    team: "Team | None" = None
    """For a job of several processes, this one's place among them."""
    publishes: bool = True
    """False outside a rule, since a run that is under way relies on what is published."""
    facts: dict[str, Any] = field(default_factory=lambda: {"device": "cpu", "precision": "fp32"})
    """What the job adds to meta.json's `run`."""
    guards: list[Guard] = field(default_factory=list)
    """The user's files that the job may open at any time."""
    started: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def of(
        cls, plan: Plan, threads: int, *, needs_gpu: bool = False, publishes: bool = True
    ) -> "Worker":
        return cls(
            results=plan.results,
            threads=threads,
            device=plan.config.device,
            deterministic=plan.config.deterministic,
            supply=Supply(plan.results.store, plan.config.remote),
            needs_gpu=needs_gpu,
            publishes=publishes,
        )

    @property
    def store(self) -> Store:
        return self.results.store

    def perform(self, job: Job) -> None:
        # Killing snakemake alone leaves its job running. The next run's job waits, so it writes last.
        with self.store.lock(f"output-{value_hash(str(job.output))}", str(job.output)):
            job.run(self)

    def confirm(self) -> None:
        """Call it before saving any work. It raises if one of those files has changed."""
        for guard in self.guards:
            guard.check()

    def result(self, stage: Stage) -> Result:
        """A stage as it is published."""
        if (meta := stage.published()) is None:
            fault = "damaged" if stage.output.exists() else "missing"
            raise UserError(f"{stage.output} is {fault}. Run snakemake again to build it.")
        return Result(stage.output.parent, meta, self.store)

    def inputs(self, stage: Stage) -> dict[str, Result]:
        return {name: self.result(parent) for name, parent in stage.inputs.items()}

    def hardware(self, stage: Stage) -> "Hardware":
        from trainmake.compute import hardware

        rank = self.team.rank if self.team else 0
        if "precision" in stage.settings:
            pin = Resolver(self.store).hardware_pin(stage)
            precision = stage.settings["precision"]
            found = hardware.resolve(
                self.device, precision, pin, needs_gpu=self.needs_gpu, rank=rank
            )
        else:
            found = hardware.probe(self.device, "fp32", needs_gpu=self.needs_gpu, rank=rank)
        hardware.activate(found, deterministic=self.deterministic)
        self.facts |= found.facts()
        return found

    def wanted(self, stage: Stage) -> Meta:
        """The stage's meta.json up to its fingerprint, from its inputs as they are published."""
        resolver = Resolver(self.store)
        if (wanted := resolver.wanted(stage)) is None:
            for parent in stage.upstream:
                self.result(parent)
            first = stage.first_phase
            self.supply.adopt_precision(first, lambda each: Resolver(self.store, unpinned=each))
            if resolver.wanted(stage) is None:
                self.hardware(first)  # pins `precision: auto`
            wanted = resolver.wanted(stage)
        assert wanted is not None
        return wanted

    def finish(
        self, stage: Stage, wanted: Meta, summary: Summary, *, keep_work: bool = False
    ) -> Meta:
        from trainmake.export.runner import peak_memory_mb

        self.confirm()
        demo = wanted.settings.get("demo") or any(
            result.meta.summary.get("demo") for result in self.inputs(stage).values()
        )
        run = run_facts(
            self.started, threads=self.threads, peak_memory_mb=round(peak_memory_mb()), **self.facts
        )
        entry = self.store.entry(wanted.fingerprint)
        return entry.finish(wanted, summary | {"demo": bool(demo)}, run, keep_work=keep_work)

    def produce(
        self,
        stage: Stage,
        wanted: Meta,
        build: Callable[[Entry], Summary],
        stamp: str | None = None,
    ) -> Meta:
        """Build the entry unless the store has it whole, and publish it."""
        entry = self.store.entry(wanted.fingerprint)
        with entry.lock(stage.target):
            if meta := entry.intact():
                console.detail(f"{stage.path}: already in the store")
            elif stage.fetch(self.supply, entry):
                meta = entry.meta()
            if meta is None:
                entry.folder.mkdir(parents=True, exist_ok=True)
                meta = self.finish(stage, wanted, build(entry))
            # The same content may first have been made under other names.
            meta = meta.model_copy(update={"inputs": wanted.inputs, "stamp": stamp})
            if self.publishes:
                publish(entry, meta, stage.output)
        return meta
