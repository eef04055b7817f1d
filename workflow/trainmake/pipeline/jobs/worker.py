"""What every job does: find its fingerprint, build in the store if need be, and publish."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from trainmake import console
from trainmake.artifact.meta import Meta, run_record
from trainmake.artifact.publish import Result, publish
from trainmake.artifact.resolve import Resolver
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph

if TYPE_CHECKING:
    from trainmake.compute.hardware import Hardware


@dataclass
class Worker:
    graph: Graph
    threads: int
    needs_gpu: bool = False
    publishes: bool = True
    """False outside a rule: Snakemake must know of every change to what later jobs read."""
    facts: dict[str, Any] = field(default_factory=lambda: {"device": "cpu", "precision": "fp32"})
    """What the job adds to meta.json's `run`."""
    started: datetime = field(default_factory=lambda: datetime.now(UTC))

    def inputs(self, stage: Stage) -> dict[str, Result]:
        results = {}
        for name, parent in stage.inputs.items():
            if (result := Result.of(parent)) is None:
                damaged = parent.meta_path.exists()
                parent.meta_path.unlink(missing_ok=True)
                raise UserError(
                    f"{parent.meta_path} is {'damaged' if damaged else 'missing'}. Run snakemake again to build it."
                )
            results[name] = result
        return results

    def hardware(self, stage: Stage) -> "Hardware":
        from trainmake.compute import hardware

        config = self.graph.config
        if "precision" in stage.settings:
            found = hardware.resolve(
                config.device,
                stage.settings["precision"],
                Resolver(published=True).hardware_pin(stage),
                needs_gpu=self.needs_gpu,
            )
        else:
            found = hardware.probe(config.device, "fp32", needs_gpu=self.needs_gpu)
        hardware.activate(found, deterministic=config.deterministic)
        self.facts |= found.record()
        return found

    def record(self, stage: Stage) -> Meta:
        resolver = Resolver(published=True)
        if (record := resolver.record(stage)) is None:
            first = stage
            while first.after:
                first = first.after
            self.inputs(first)
            self.hardware(first)  # pins `precision: auto`
            record = resolver.record(stage)
        assert record is not None
        return record

    def finish(
        self, stage: Stage, record: Meta, summary: dict[str, Any], *, keep_work: bool = False
    ) -> Meta:
        from trainmake.export.runner import peak_memory_mb

        demo = record.settings.get("demo") or any(
            result.meta.summary.get("demo") for result in self.inputs(stage).values()
        )
        run = run_record(
            self.started, threads=self.threads, peak_memory_mb=round(peak_memory_mb()), **self.facts
        )
        return Entry(record.fingerprint).finish(
            record, summary | {"demo": bool(demo)}, run, keep_work=keep_work
        )

    def produce(self, stage: Stage, record: Meta, build: Callable[[Entry], dict[str, Any]]) -> Meta:
        entry = Entry(record.fingerprint)
        with entry.lock(stage.target):
            if meta := entry.intact():
                console.say(f"{stage.path}: already in the store")
            else:
                entry.folder.mkdir(parents=True, exist_ok=True)
                meta = self.finish(stage, record, build(entry))
            # The same content may first have been made under other names.
            meta = meta.model_copy(update={"inputs": record.inputs})
            if self.publishes:
                publish(stage, meta)
        return meta
