"""Train one phase until a given step, from wherever the store has got to."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import nn

from trainmake import console
from trainmake.artifact import files
from trainmake.compute import signals
from trainmake.config.models import Phase, TrainedSettings
from trainmake.data import sheets
from trainmake.errors import UserError
from trainmake.train import checkpoint, recompute, weights
from trainmake.train.batches import Batches
from trainmake.train.compiling import Kernels
from trainmake.train.run import Run, write_metrics
from trainmake.train.step import Stepper, reseed
from trainmake.train.task import Task
from trainmake.train.weights import State

_LOG_STEPS = 25


@dataclass(frozen=True, kw_only=True)
class Assignment:
    name: str
    settings: TrainedSettings
    number: int
    """The phase's place in the model's list."""
    phase: Phase
    first_step: int
    total_steps: int
    seed: int
    run: Run
    live: Path
    earlier_history: list[dict[str, float]]
    network: Callable[[State | None], nn.Module]
    """The network with a checkpoint's weights, or for None with the phase's starting weights."""
    confirm: Callable[[], None] = lambda: None
    """Called before each save. It raises if what the steps were made from has changed."""


class Trainer:
    def __init__(self, task: Task, assignment: Assignment) -> None:
        self.task = task
        self.assignment = assignment
        device = task.hardware.device
        files.sweep(assignment.run.entry.work)
        self.state = checkpoint.newest(assignment.run, repair=True) or checkpoint.Checkpoint()
        seed = [assignment.seed, assignment.number]
        reseed(seed, device)
        self.network = assignment.network(self.state.network or None).to(device).train()
        self.stepper = Stepper(task, self.network, assignment.phase, seed)
        self.stepper.restore_optimizer(self.state.optimizer)
        self.state.sums = {name: value.to(device) for name, value in self.state.sums.items()}
        if not len(table := task.training_rows(assignment.phase)):
            raise UserError(
                f"{assignment.name}: there is nothing to train on; every item is held out or unusable."
            )
        self.batches = Batches(table, assignment.phase.batch, seed, device)
        console.log(
            f"{len(table)} training rows ({self.batches.residence}); {task.hardware.facts()}"
        )
        if assignment.settings.activation_checkpointing:
            recompute.enable(self.network)
        self.kernels = Kernels(assignment.run.entry)
        self.kernels.apply(assignment.settings.compile, task, assignment.phase, self.network)
        self._saved_step, self._saved_at = self.state.step, time.monotonic()

    def train_until(self, target: int) -> None:
        assignment, state = self.assignment, self.state
        if state.step:
            console.log(f"continuing from step {assignment.first_step + state.step}")
        with (
            signals.deferred(),
            console.Progress(
                f"training {assignment.name}",
                assignment.total_steps,
                "steps",
                assignment.first_step + state.step,
            ) as progress,
        ):
            while state.step < target and signals.received() is None:
                if row := self.step():
                    progress.note = " ".join(
                        f"{key} {row[key]:.4g}"
                        for key in ("loss", f"val_{self.task.metric}")
                        if key in row
                    )
                progress.advance()
            self._save()
            if signals.received() is not None:
                console.say(
                    f"{assignment.name}: saved at step {assignment.first_step + state.step}"
                )

    def step(self) -> dict[str, float] | None:
        """One step, then whichever of a log line, validation and a save is due. Returns the line."""
        assignment, state = self.assignment, self.state
        for name, value in self.stepper(state.step, self.batches[state.step]).items():
            state.sums[name] = state.sums[name] + value if name in state.sums else value
        self.kernels.settle()
        state.step += 1
        validating = (
            state.step % assignment.phase.val_steps == 0 or state.step == assignment.phase.steps
        )
        row = self._log(validating) if validating or state.step % _LOG_STEPS == 0 else None
        if time.monotonic() - self._saved_at >= assignment.settings.save_seconds:
            self._save()
        return row

    def _log(self, validating: bool) -> dict[str, float]:
        assignment, state = self.assignment, self.state
        step = assignment.first_step + state.step
        count = step - (state.history[-1]["step"] if state.history else assignment.first_step)
        row = {
            "step": step,
            "phase": assignment.number,
            "lr": self.stepper.optimizer.param_groups[0]["lr"],
        }
        row |= {name: float(total) / count for name, total in state.sums.items()}
        if not all(map(math.isfinite, row.values())):
            self._diverged()
        if validating:
            row |= self._validate(step)
        state.sums = {}
        state.history.append(row)
        write_metrics(assignment.live / "metrics.csv", assignment.earlier_history + state.history)
        return row

    def _validate(self, step: int) -> dict[str, float]:
        assignment, state, task = self.assignment, self.state, self.task
        self.network.eval()
        with torch.no_grad(), self.kernels.set_aside():
            metrics, previews = (
                task.validate(self.network, assignment.phase),
                task.previews(self.network, assignment.phase),
            )
        self.network.train()
        for name, picture in previews.items():
            sheets.save(
                kept := assignment.run.entry.folder / "previews" / f"{name}_{step:06d}.png", picture
            )
            files.copy(kept, assignment.live / f"{name}.png")
        value, sign = float(metrics[task.metric]), 1 if task.higher_is_better else -1
        if math.isnan(value):
            self._diverged()
        # On a tie the later weights win: they have trained longer.
        if state.best_value is None or sign * value >= sign * state.best_value:
            state.best, state.best_step, state.best_value = (
                weights.cpu_copy(self.network.state_dict()),
                state.step,
                value,
            )
        return {f"val_{name}": float(value) for name, value in metrics.items()}

    def _diverged(self) -> NoReturn:
        assignment = self.assignment
        kept = (
            f"The checkpoint of step {assignment.first_step + self._saved_step} is kept (run {assignment.run.id})."
            if self._saved_step
            else "No checkpoint had been saved."
        )
        raise UserError(
            f"{assignment.name}: the loss is no longer finite by step {assignment.first_step + self.state.step}. {kept} Lower `lr`, or check the data."
        )

    def _save(self) -> None:
        state = self.state
        if state.step == self._saved_step:
            return
        rate = (state.step - self._saved_step) / (time.monotonic() - self._saved_at)
        state.network, state.optimizer = self.network.state_dict(), self.stepper.optimizer_state()
        watched = [*state.sums.values(), *self.network.parameters(), *state.optimizer.values()]
        if not all(value.isfinite().all() for value in watched):
            self._diverged()
        self.assignment.confirm()
        checkpoint.save(self.assignment.run, state)
        files.write_json(
            self.assignment.run.entry.work / "progress.json",
            {"steps_per_second": rate, "history": state.history},
        )
        self._saved_step, self._saved_at = state.step, time.monotonic()

    def finish(self) -> dict[str, Any]:
        """Write the finished phase's files, and return its summary."""
        folder, state = self.assignment.run.entry.folder, self.state
        weights.save(folder / "last.safetensors", self.network.state_dict())
        weights.save(folder / "best.safetensors", state.best)
        write_metrics(folder / "metrics.csv", state.history)
        self.kernels.remove()
        return {
            "metric": f"val_{self.task.metric}",
            "best_step": self.assignment.first_step + state.best_step,
            "best": state.best_value,
        }
