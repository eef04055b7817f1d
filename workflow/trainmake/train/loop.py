"""Train one phase up to a given step, resuming from the newest checkpoint in the store."""

import math
import time
from typing import Any, NoReturn

import torch

from trainmake import console
from trainmake.artifact import files
from trainmake.compute import signals
from trainmake.compute.crowding import Crowding
from trainmake.errors import UserError
from trainmake.tables.rows import Array
from trainmake.train import checkpoint, weights
from trainmake.train.live import Live
from trainmake.train.replica import Assignment, Replica
from trainmake.train.run import write_metrics
from trainmake.train.trainable import Trainable

_LOG_STEPS = 25


class Trainer(Replica):
    """The leading replica, which also logs, validates and saves."""

    def __init__(self, recipe: Trainable, assignment: Assignment, live: Live) -> None:
        self._live = live
        files.sweep(assignment.run.entry.work)
        super().__init__(recipe, assignment)
        console.log(str(recipe.hardware.facts()))
        state = self.state
        state.sums = {name: value.to(recipe.hardware.device) for name, value in state.sums.items()}
        self._saved_step, self._saved_at = state.step, time.monotonic()

    def _note_division(self) -> None:
        """Record a new `processes` or `accumulate`, which alters random draws and BatchNorm's statistics."""
        state, division = self.state, self.batches.division
        now = {"processes": division.processes, "accumulate": division.passes}
        before = state.divisions[-1] if state.divisions else {"processes": 1, "accumulate": 1}
        if not now.items() <= before.items():
            state.divisions.append({"from_step": self.assignment.first_step + state.step, **now})

    def train_until(self, target: int) -> None:
        assignment, state = self.assignment, self.state
        if state.step:
            console.log(f"continuing from step {assignment.first_step + state.step}")
        if state.step < target:
            self._note_division()
        crowding = Crowding(
            torch.get_num_threads() if self.recipe.hardware.device.type == "cpu" else 1
        )
        first, title = assignment.first_step, f"training {assignment.name}"
        progress = console.Progress(title, assignment.total_steps, "steps", first + state.step)
        shown = ("loss", f"val_{self.recipe.metric}")
        with signals.deferred(), self.on_full_card(), self._live.showing(state.history), progress:
            while assignment.team.goes_on(done=state.step >= target):
                row = self.step()
                if row:
                    progress.note = " ".join(
                        f"{console.figure_name(key)} {row[key]:.4g}" for key in shown if key in row
                    )
                progress.advance()
                crowding.check()
            self._save()
            if signals.received() is not None:
                console.say(f"{assignment.name}: saved at step {first + state.step}")

    def step(self) -> dict[str, float] | None:
        """Take one step, then log, validate and save if due. Return the row of metrics, if one was logged."""
        assignment, state = self.assignment, self.state
        for name, value in self.learn().items():
            state.sums[name] = state.sums[name] + value if name in state.sums else value
        row = self._log() if self.is_validating or state.step % _LOG_STEPS == 0 else None
        if time.monotonic() - self._saved_at >= assignment.settings.save_seconds:
            self._save()
        return row

    def _log(self) -> dict[str, float]:
        assignment, state = self.assignment, self.state
        step = assignment.first_step + state.step
        count = step - (state.history[-1]["step"] if state.history else assignment.first_step)
        rate = self.stepper.optimizer.param_groups[0]["lr"]
        row = {"step": step, "phase": assignment.number, "lr": rate}
        row |= {name: float(total) / count for name, total in state.sums.items()}
        if not all(map(math.isfinite, row.values())):
            self._diverged()
        figures, previews = self._validate() if self.is_validating else ({}, {})
        state.sums = {}
        row = row | figures
        state.history.append(row)
        self._live.add(row, previews)
        return row

    def _validate(self) -> tuple[dict[str, float], dict[str, Array]]:
        assignment, state, recipe = self.assignment, self.state, self.recipe
        metrics = self.metrics()
        with self.evaluating():
            previews = recipe.previews(self.network, assignment.phase)
        value, sign = float(metrics[recipe.metric]), 1 if recipe.higher_is_better else -1
        if math.isnan(value):
            self._diverged()
        # On a tie the later weights win: they have trained longer.
        if state.best_value is None or sign * value >= sign * state.best_value:
            state.best = weights.cpu_copy(self.network.state_dict())
            state.best_step = state.step
            state.best_value = value
        return {f"val_{name}": float(value) for name, value in metrics.items()}, previews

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
        self._live.save()
        checkpoint.save(self.assignment.run, state)
        progress = {"steps_per_second": rate, "history": state.history}
        files.write_json(self.assignment.run.entry.work / "progress.json", progress)
        self._saved_step, self._saved_at = state.step, time.monotonic()

    def finish(self) -> dict[str, Any]:
        """Write the finished phase's files, and return its summary."""
        folder, state = self.assignment.run.entry.folder, self.state
        weights.save(folder / "last.safetensors", self.network.state_dict())
        weights.save(folder / "best.safetensors", state.best)
        averages = self.stepper.averages(self.network)
        if averages:
            weights.save(folder / "average.safetensors", self.network.state_dict() | averages)
        write_metrics(folder / "metrics.csv", state.history)
        self.kernels.remove()
        return {
            "metric": f"val_{self.recipe.metric}",
            "best_step": self.assignment.first_step + state.best_step,
            "best": state.best_value,
            **({"chosen": self.choices} if self.choices else {}),
            **({"divisions": state.divisions} if state.divisions else {}),
        }
