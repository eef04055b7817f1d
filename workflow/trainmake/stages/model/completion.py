"""The work of the model stage: pick or fit the weights, evaluate them, and write DONE."""

from __future__ import annotations

import math
import pkgutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.meta import Meta, Summary
from trainmake.artifact.store import Entry
from trainmake.compute import threads
from trainmake.compute.hardware import CPU, Hardware
from trainmake.compute.seeding import reseed
from trainmake.config.models import Phase, TrainedSettings
from trainmake.errors import UserError
from trainmake.pipeline.learning import Learning
from trainmake.pipeline.learnt import Learnt
from trainmake.pipeline.trial import Cost, Trial
from trainmake.pipeline.worker import Worker
from trainmake.recipes.base import Recipe
from trainmake.recipes.published.settings import PublishedSettings
from trainmake.train import weights
from trainmake.train.batches import Batches, Division
from trainmake.train.run import LEARNT, Run, write_metrics
from trainmake.train.step import Stepper
from trainmake.userfiles import recorded

if TYPE_CHECKING:
    from trainmake.stages.model.stage import Model

_TIMED_SECONDS = 2.0


def finish(stage: Model, worker: Worker, entry: Entry) -> Summary:
    runs = stage.phases[-1].finished_runs(worker) if stage.phases else []
    if runs:
        threads.keep_freed_memory()
    wanted = worker.wanted(stage)
    sources = {key: wanted.inputs[key] for key in stage.spec.inputs}
    learnt = Learning(worker.store).of_learner(
        sources, wanted.after, stage.spec.settings.training_data()
    )

    def make(recipe: Recipe) -> tuple[nn.Module, Summary]:
        return _from_runs(recipe, runs, entry.folder) if runs else recipe.fit()

    return save_and_score(stage, worker, entry, learnt, make)


def _choices(stage: Model) -> dict[str, Any]:
    settings = stage.spec.settings
    assert isinstance(settings, PublishedSettings)
    return settings.only(*settings.run_keys)


def published_model(stage: Model, folder: Path, hardware: Hardware) -> Any:
    try:
        return pkgutil.resolve_name(stage.spec.implementation)(folder, hardware, **_choices(stage))
    except UserError as fault:
        raise UserError(f"models.{stage.spec.name}: {fault}") from None


def install(stage: Model, worker: Worker, entry: Entry) -> Summary:
    """Load a published model, which checks its settings, and keep it in the model's own folder."""
    source = worker.result(stage.inputs["weights"])
    with recorded.opened(source, worker.threads) as folder:
        model = published_model(stage, folder, CPU)
        model.save(entry.folder, _choices(stage), source.meta.inputs["data"].fingerprint)
    files.write(entry.folder / "DONE", f"{entry.fingerprint}\n".encode())
    return model.summary()


def save_and_score(
    stage: Model,
    worker: Worker,
    entry: Entry,
    learnt: Learnt,
    make: Callable[[Recipe], tuple[nn.Module, Summary]],
) -> Summary:
    """Write the model's files, given a function that makes its finished network and starts its summary."""
    files.write_json(entry.folder / LEARNT, learnt.to_json())
    leak = stage.spec.leak(worker, lambda: learnt)
    recipe = stage.spec.open(worker, stage, worker.hardware(stage) if stage.uses_gpu else CPU, leak)
    reseed([stage.spec.seed], recipe.hardware.device)
    with torch.no_grad(), console.recorded_warnings() as warned:
        network, summary = make(recipe)
        weights.save(entry.folder / "model.safetensors", network.state_dict())
        summary["parameters"] = recipe.parameters(network)
        summary |= recipe.report(network, entry.folder)
        if "metric" in summary and "n_test" not in summary and recipe.test_rows:
            figures = recipe.on_test().validate(network, None).items()
            summary |= {f"test_{name}": float(value) for name, value in figures}
            summary["n_test"] = len(recipe.test_rows)
    given = (each.removeprefix(f"{stage.spec.name}: ") for each in warned)
    warnings = list(dict.fromkeys([*summary.get("warnings", ()), *given]))
    if warnings:
        summary["warnings"] = warnings
    files.write(entry.folder / "DONE", f"{entry.fingerprint}\n".encode())
    if "metric" in summary:
        summary["higher_is_better"] = recipe.higher_is_better
        summary |= {f"n_{split}_learnt": count for split, count in leak.counts.items()}
        summary |= {f"n_{split}_twins": count for split, count in leak.twin_counts.items()}
        if leak.is_val_learnt or summary.get("n_held_out") == 0:
            summary["is_val_learnt"] = True
        cautions = [*summary.pop("score_cautions", ()), *leak.cautions]
        if cautions:
            summary["score_cautions"] = cautions
        console.detail(stage.headline(summary))
    return summary


def _from_runs(recipe: Recipe, runs: list[Run], folder: Path) -> tuple[nn.Module, Summary]:
    """Return the trained network and its summary, and copy the runs' files to `folder`."""
    last = runs[-1].entry.folder
    network = recipe.network(weights.read(last / f"{recipe.keeps}.safetensors")[0])
    recipe.finalise(network)
    files.copy(last / "last.safetensors", folder / "last.safetensors")
    history = [row for run in runs for row in run.history()]
    write_metrics(folder / "metrics.csv", history)
    for preview in (path for run in runs for path in run.entry.folder.glob("previews/*.png")):
        files.copy(preview, folder / "previews" / preview.name)
    phases = [
        {
            "run": run.id,
            **meta.summary,
            "precision": meta.settings["precision"],
            "device": meta.run["device"],
        }
        for run in runs
        if (meta := run.entry.meta())
    ]
    steps = int(history[-1]["step"])
    return network, {"steps": steps, "checkpoint": recipe.keeps, "phases": phases}


def estimate(stage: Model, trial: Trial, rehearsed: Meta, size: float) -> Cost:
    """Estimate the cost of training and exporting the real model, by timing steps at its real batch size."""
    settings, dataset = trial.real_config.models[stage.spec.name], str(stage.spec.dataset_name)
    phases, exports = settings.resolved_phases(), len(settings.export.formats)
    validation = rehearsed.summary["latency_ms"] / 1000 * trial.count(dataset, "val")
    rest = (1 + exports) * (trial.start_up + 1) + validation
    seconds = settings.chunk_count() * (trial.start_up + 1)
    for phase in phases:
        first = stage.phases[0]
        recipe = stage.spec.open(trial.worker, first, trial.worker.hardware(first))
        assert isinstance(settings, TrainedSettings)
        pieces = settings.all_processes * settings.accumulate
        seconds += phase.steps * _step_seconds(recipe, phase, trial.count(dataset, "train"), pieces)
        seconds += math.ceil(phase.steps / phase.val_steps) * validation
    # A phase keeps 10 copies of the weights: two checkpoints of four, the last and the best.
    copies = 10 * len(phases) + 2 * exports
    size = 2 * size + copies * rehearsed.files["model.safetensors"].bytes
    return Cost(rest + seconds, size, of_steps=seconds)


def _step_seconds(recipe: Recipe, phase: Phase, rows: int, pieces: int) -> float:
    table, size = recipe.training_rows(phase), min(phase.batch, rows)
    repeated = table.subset([number % len(table) for number in range(size)])
    division = Division(size, passes=min(pieces, size))
    batches = Batches(repeated, division, [0], recipe.hardware.device)
    stepper = Stepper(recipe, recipe.network().train(), phase, [0], division)
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < _TIMED_SECONDS:
        start = time.perf_counter()
        float(stepper(0, batches[0])["loss"])
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
