"""How far each stage and model has got under the present config. Nothing here writes."""

from dataclasses import dataclass

from trainmake.artifact.meta import Meta
from trainmake.artifact.resolve import Resolver
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry
from trainmake.pipeline.changes import changed_settings, what_changed
from trainmake.pipeline.graph import Graph
from trainmake.train.run import Run


@dataclass(frozen=True)
class Training:
    step: int
    steps: int
    history: list[dict[str, float]]
    seconds_left: float | None
    runs: list[Run]

    def latest(self) -> dict[str, float]:
        """The last validation's figures."""
        rows = (
            {key: value for key, value in row.items() if key.startswith("val_")}
            for row in reversed(self.history)
        )
        return next(filter(None, rows), {})


class State:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.resolver = graph, Resolver(published=False)

    def current(self, stage: Stage) -> Meta | None:
        """The published record, if it is what the config and the data now call for."""
        published, wanted = Meta.read(stage.meta_path), self.resolver.record(stage)
        there = published and all(
            (stage.meta_path.parent / name).exists() for name in published.files
        )
        return (
            published
            if there and published and wanted and published.fingerprint == wanted.fingerprint
            else None
        )

    def problem(self, stage: Stage) -> str | None:
        """Why a stage is not up to date."""
        if self.current(stage):
            return None
        if missing := self.graph.plan.missing.get(stage.args.get("key", "")):
            return missing
        published, wanted = Meta.read(stage.meta_path), self.resolver.record(stage)
        if published is None or (wanted and wanted.fingerprint == published.fingerprint):
            return (
                "finished in the store, not yet published"
                if wanted and Entry(wanted.fingerprint).meta()
                else "not built"
            )
        if wanted:
            return f"stale: {what_changed(published.model_dump(), wanted.model_dump())}"
        settings = {
            key: published.settings.get(key) if value == "auto" else value
            for key, value in stage.settings.items()
        }
        reasons = list(changed_settings(published.settings, settings))
        if stage.watches is not None:
            return f"stale: {', '.join(reasons) or 'its files have other names, sizes or times'}"
        waiting = [parent.target for parent in stage.inputs.values() if not self.current(parent)]
        return (
            f"stale: {', '.join(reasons)}"
            if reasons
            else f"may be stale: it waits for {', '.join(waiting) or 'its training'}"
        )

    def training(self, name: str) -> Training:
        phases = self.graph.phases(name)
        # Touched files leave fingerprints unknown until they are hashed; the last index stands in.
        published = Resolver(published=True)
        runs = [
            Run(Entry(record.fingerprint))
            for phase in phases
            if (record := self.resolver.record(phase) or published.record(phase))
        ]
        step, steps = (
            sum(run.step() for run in runs),
            sum(phase.settings["steps"] for phase in phases),
        )
        rates = [progress["steps_per_second"] for run in runs if (progress := run.progress())]
        return Training(
            step,
            steps,
            [row for run in runs for row in run.history()],
            (steps - step) / rates[-1] if rates else None,
            runs,
        )
