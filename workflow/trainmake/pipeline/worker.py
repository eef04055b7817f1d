"""What every job is given: its machine and its results folder, but never the config."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from trainmake.artifact.meta import Meta, Summary, run_facts
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Results, Store
from trainmake.compute import signals
from trainmake.errors import UserError
from trainmake.export.runner import peak_memory_mb
from trainmake.pipeline.definition import Definition
from trainmake.pipeline.fetcher import Fetcher
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.plan import Plan
from trainmake.userfiles.hashes import Guard

if TYPE_CHECKING:
    from trainmake.compute.hardware import Hardware
    from trainmake.compute.team import Team


@dataclass(kw_only=True)
class Worker:
    results: Results
    threads: int
    device: str
    deterministic: bool
    fetcher: Fetcher
    needs_gpu: bool = False
    team: "Team | None" = None
    """In a job of several processes, this process's place among them."""
    publishes: bool = True
    """False outside a rule, so as not to replace published files that a running workflow relies on."""
    facts: dict[str, Any] = field(default_factory=lambda: {"device": "cpu", "precision": "fp32"})
    """What the job adds to meta.json's `run`."""
    guards: list[Guard] = field(default_factory=list)
    """Guards that detect changes to the user's files that the job may open at any time."""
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
            fetcher=Fetcher(plan.results.store, plan.config.remote),
            needs_gpu=needs_gpu,
            publishes=publishes,
        )

    def aside(self) -> "Worker":
        """Return a worker for another stage's result, which this job builds in the store alone."""
        return Worker(
            results=self.results,
            threads=self.threads,
            device=self.device,
            deterministic=self.deterministic,
            fetcher=self.fetcher,
            publishes=False,
        )

    @property
    def store(self) -> Store:
        return self.results.store

    def confirm(self) -> None:
        """Raise if a guarded file has changed or the job was interrupted. Call this before saving any work."""
        signals.insist()
        for guard in self.guards:
            guard.check()

    def result(self, stage: Definition) -> Result:
        """Return a stage's published result. Raise if its meta.json is missing or damaged."""
        meta = stage.published()
        if meta is None:
            fault = "damaged" if stage.output.exists() else "missing"
            raise UserError(f"{stage.output} is {fault}. Run snakemake again to build it.")
        return Result(stage.output.parent, meta, self.store)

    def inputs(self, stage: Definition) -> dict[str, Result]:
        for parent in stage.inputs.values():
            parent.make_readable(self)
        return {name: self.result(parent) for name, parent in stage.inputs.items()}

    def hardware(self, stage: Definition) -> "Hardware":
        from trainmake.compute import hardware

        rank = self.team.rank_here if self.team else 0
        if stage.precision:
            pin = Resolver(self.store).hardware_pin(stage)
            found = hardware.resolve(
                self.device, stage.precision, pin, needs_gpu=self.needs_gpu, rank=rank
            )
        else:
            found = hardware.probe(self.device, "fp32", needs_gpu=self.needs_gpu, rank=rank)
        hardware.activate(found, deterministic=self.deterministic)
        self.facts |= found.facts()
        return found

    def wanted(self, stage: Definition) -> Meta:
        """Return the record, with its fingerprint, that the stage should have given its published inputs."""
        resolver = Resolver(self.store)
        wanted = resolver.wanted(stage)
        if wanted is None:
            for parent in stage.upstream:
                self.result(parent)
            first = stage.first_phase
            self.fetcher.adopt_precision(first, lambda each: Resolver(self.store, unpinned=each))
            if resolver.wanted(stage) is None:
                self.hardware(first)  # resolves and saves `precision: auto`
            wanted = resolver.wanted(stage)
        assert wanted is not None
        return wanted

    def finish(
        self, stage: Definition, wanted: Meta, summary: Summary, *, keep_work: bool = False
    ) -> Meta:
        self.confirm()
        demo = summary.get("demo") or any(
            result.meta.summary.get("demo") for result in self.inputs(stage).values()
        )
        run = run_facts(
            self.started, threads=self.threads, peak_memory_mb=round(peak_memory_mb()), **self.facts
        )
        entry = self.store.entry(wanted.fingerprint)
        return entry.finish(wanted, summary | {"demo": bool(demo)}, run, keep_work=keep_work)
