"""How far a model has got under the present config, for `status` and the report."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Literal

from trainmake.artifact import files
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.graph import State
from trainmake.stages.model.stage import Model
from trainmake.train.run import Run, read_metrics


@dataclass(frozen=True)
class ModelProgress:
    condition: Literal["done", "stale", "training", "unfinished", "to do"]
    step: int
    steps: int
    history: list[dict[str, float]]
    seconds_left: float | None
    runs: list[Run]

    @classmethod
    def of(cls, model: Model, state: State) -> ModelProgress:
        # Until touched files are hashed, fingerprints are unknown, so fall back on the published index.
        as_published = Resolver(state.store)
        wanted = (state.wanted(phase) or as_published.wanted(phase) for phase in model.phases)
        runs = [Run(state.store.entry(meta.fingerprint)) for meta in wanted if meta]
        steps = sum(phase.phase.steps for phase in model.phases)
        if state.current(model):
            history = read_metrics(model.path / "metrics.csv") if steps else []
            return cls("done", steps, steps, history, None, runs)
        step = sum(run.step() for run in runs)
        live = _live_history(model, runs)
        if live is None and state.published(model) and not 0 < step < steps:
            return cls("stale", 0, steps, [], None, runs)
        rates = [saved["steps_per_second"] for run in runs if (saved := run.progress())]
        history = live or [row for run in runs for row in run.history()]
        step = max(step, int(live[-1]["step"])) if live else step
        left = (steps - step) / rates[-1] if rates else None
        if live is not None:
            return cls("training", step, steps, history, left, runs)
        return cls("unfinished" if step else "to do", step, steps, history, left, runs)

    def latest(self) -> dict[str, float]:
        """The last validation's figures."""
        rows = (
            {key: value for key, value in row.items() if key.startswith("val_")}
            for row in reversed(self.history)
        )
        return next(filter(None, rows), {})


def _live_history(model: Model, runs: list[Run]) -> list[dict[str, float]] | None:
    """Return the metrics of a job that is training the model now, even past its last save, or None."""
    shown = (files.read_json(model.path / "live/run.json") or {}).get("run")
    if not any(run.id == shown and run.is_training() for run in runs):
        return None
    with contextlib.suppress(FileNotFoundError):
        return read_metrics(model.path / "live/metrics.csv")
    return []
