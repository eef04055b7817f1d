"""The chunk job: train until a step. Where the store is past that step, torch is not imported."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import file_hash
from trainmake.artifact.meta import Meta
from trainmake.artifact.stage import RESULTS, Stage
from trainmake.artifact.store import Entry
from trainmake.config.models import TrainedSettings
from trainmake.pipeline.changes import what_changed
from trainmake.pipeline.jobs.worker import Worker
from trainmake.train.run import Run

if TYPE_CHECKING:
    from trainmake.train.loop import Trainer


def chunk(worker: Worker, stage: Stage, step: int) -> dict[str, Any]:
    """Returns the chunk's receipt."""
    run = advance(worker, stage, step - stage.args["first_step"])
    weights = run.last_weights()
    assert weights is not None
    checkpoint = {
        "path": str(weights),
        "step": stage.args["first_step"] + run.step(),
        "sha256": file_hash(weights),
    }
    return {
        "step": step,
        "phase": stage.args["number"],
        "run": run.id,
        "fingerprint": run.entry.fingerprint,
        "checkpoint": checkpoint,
    }


def finished(worker: Worker, stage: Stage) -> list[Run]:
    """This phase and those before it, each whole. One that is damaged or gone is made again."""
    earlier = finished(worker, stage.after) if stage.after else []
    return [*earlier, advance(worker, stage, stage.settings["steps"])]


def advance(worker: Worker, stage: Stage, until: int) -> Run:
    record = worker.record(stage)
    run = Run(Entry(record.fingerprint))
    with run.entry.lock(stage.args["model"]):
        last = until == stage.settings["steps"]
        passed = run.entry.intact() if last else run.step() >= until
        if passed:
            # The same rows may now come from another index, and the lineage follows that one.
            if (meta := run.entry.meta()) and meta.inputs != record.inputs:
                meta.model_copy(update={"inputs": record.inputs}).write(
                    run.entry.folder / "meta.json"
                )
            console.log(f"run {run.id} is already past step {stage.args['first_step'] + until}")
        else:
            _train(worker, stage, record, run, until)
    return run


def _train(worker: Worker, stage: Stage, record: Meta, run: Run, until: int) -> None:
    trainer = open_trainer(worker, stage, record, run)
    worker.facts["compiled"] = trainer.kernels.in_use
    trainer.train_until(until)
    if trainer.state.step == stage.settings["steps"]:
        # The last checkpoints stay, so that a damaged result costs no training.
        worker.finish(stage, record, trainer.finish(), keep_work=True)


def open_trainer(worker: Worker, stage: Stage, record: Meta, run: Run) -> "Trainer":
    """At the run's newest checkpoint. The caller holds the run's lock."""
    from torch import nn

    from trainmake.compute import threads
    from trainmake.pipeline.jobs.recipe import open_recipe
    from trainmake.train import weights
    from trainmake.train.loop import Assignment, Trainer

    name, number = stage.args["model"], stage.args["number"]
    settings, earlier = (
        worker.graph.config.models[name],
        finished(worker, stage.after) if stage.after else [],
    )
    assert isinstance(settings, TrainedSettings)
    threads.keep_freed_memory()
    recipe = open_recipe(worker, stage, worker.hardware(stage))

    def network(state: weights.State | None) -> nn.Module:
        if state is None and earlier:
            state = weights.read(earlier[-1].entry.folder / "last.safetensors")[0]
        if state is None and "init_from" in stage.inputs:
            path = recipe.context.locate("init_from")
            return recipe.network(recipe.read_weights(path), path)
        return recipe.network(state)

    phases, live = settings.plan_phases(), RESULTS / "models" / name / "live"
    _take_over(live, name, run, record)
    about = {
        "model": name,
        "first_step": stage.args["first_step"],
        **record.model_dump(include={"format", "settings", "inputs", "after"}),
    }
    files.write_json(run.entry.folder / "run.json", about)
    assignment = Assignment(
        name=name,
        settings=settings,
        number=number,
        phase=phases[number],
        first_step=stage.args["first_step"],
        total_steps=sum(phase.steps for phase in phases),
        seed=worker.graph.config.seed,
        run=run,
        live=live,
        earlier_history=[row for before in earlier for row in before.history()],
        network=network,
    )
    return Trainer(recipe, assignment)


def _take_over(live: Path, name: str, run: Run, record: Meta) -> None:
    """Point `live/` at this run, first saying so if that sets an unfinished one aside."""
    before = files.read_json(live / "run.json")
    if before and before["fingerprint"] == record.fingerprint:
        return
    if before and (other := Run(Entry(before["fingerprint"]))).step() and not other.entry.meta():
        about = other.about()
        console.warn(
            f"{name}: setting aside run {other.id} at step {about['first_step'] + other.step()} of "
            f"{about['first_step'] + about['settings']['steps']}, because {what_changed(about, record.model_dump())}. "
            f"It stays in the store: undo the change to continue it, or set `init_from: {other.id}` to start from its weights."
        )
    (live.parent / "DONE").unlink(missing_ok=True)  # scripts wait for it
    shutil.rmtree(live, ignore_errors=True)
    files.write_json(live / "run.json", {"run": run.id, "fingerprint": record.fingerprint})
