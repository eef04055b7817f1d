"""One process's copy of a phase in training: its network, its optimiser and its rows."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from trainmake import console
from trainmake.artifact import files
from trainmake.compute import memory
from trainmake.compute.seeding import reseed
from trainmake.compute.team import Team
from trainmake.config.models import Phase, TrainedSettings
from trainmake.errors import Stopped, UserError
from trainmake.train import checkpoint, recompute
from trainmake.train.batches import Batches, Division, Residence, choose_residence
from trainmake.train.compiling import Kernels
from trainmake.train.run import CHOICES, Run
from trainmake.train.step import Stepper
from trainmake.train.trainable import Trainable
from trainmake.train.weights import State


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
    network: Callable[[State | None], nn.Module]
    """Builds the network from a checkpoint's weights, or from the phase's starting weights if given None."""
    team: Team
    confirm: Callable[[], None] = lambda: None
    """Called before each save. Raises if the run's inputs have changed."""


class CardIsFull(Stopped):
    """The GPU ran out of memory while it cached the training rows. On retry they stay off the GPU."""


class Replica:
    def __init__(self, recipe: Trainable, assignment: Assignment) -> None:
        self.recipe = recipe
        self.assignment = assignment
        settings, team, device = assignment.settings, assignment.team, recipe.hardware.device
        self.state = checkpoint.newest(assignment.run, repair=team.leads) or checkpoint.Checkpoint()
        seed = [assignment.seed, assignment.number]
        reseed(seed, device)
        self.network = assignment.network(self.state.network or None).to(device).train()
        self.choices = self._choices()
        phase = assignment.phase.model_copy(update=self.choices)
        self.assignment = assignment = replace(assignment, phase=phase)
        table = recipe.training_rows(assignment.phase)
        self.batches = Batches(table, self._division(len(table)), seed, device)
        if settings.activation_checkpointing:
            recompute.enable(self.network)
        self.kernels = Kernels(assignment.run.entry, owned=team.leads)
        self.kernels.apply(settings, recipe, assignment.phase, self.network)
        if team.leads:
            team.announce(assignment.number)
        team.require_same(self.state.step)
        self.stepper = Stepper(
            recipe, self.network, assignment.phase, seed, self.batches.division, team
        )
        self.stepper.restore_optimizer(self.state.optimizer)
        self._crowded = assignment.run.entry.work / "crowded"
        self._measured = False

    def _choices(self) -> dict[str, Any]:
        """Return what the data makes of the phase's `auto` settings. The first chunk chooses for all."""
        path = self.assignment.run.entry.work / CHOICES
        chosen: dict[str, Any] | None = files.read_json(path)
        if chosen is None:
            with torch.no_grad():
                chosen = self.recipe.choices(self.network.eval(), self.assignment.phase)
            self.network.train()
            files.write_json(path, chosen)
        return chosen

    def _division(self, rows: int) -> Division:
        name, team = self.assignment.name, self.assignment.team
        if not rows:
            raise UserError(
                f"{name}: there is nothing to train on; every item is held out or unusable."
            )
        rows = min(self.assignment.phase.batch, rows)
        division = Division(rows, team.rank, team.size, self.assignment.settings.accumulate)
        if division.pieces > max(rows // 2, 1):
            raise UserError(
                f"{name}: a batch of {rows} rows cannot give two to each of {division.pieces} pieces. Lower `nodes`, `processes` or `accumulate`."
            )
        return division

    def learn(self) -> dict[str, Tensor]:
        """Take the next step, and return the terms of its loss."""
        self.kernels.begin_step()
        terms = self.stepper(self.state.step, self.batches[self.state.step])
        self.state.step += 1
        if not self._measured:
            self._measured = True
            self.kernels.settle()
            self.batches.keep(self._residence())
            console.log(f"{len(self.batches.table)} training rows ({self.batches.residence})")
        return terms

    @property
    def is_validating(self) -> bool:
        """Whether a validation follows the step that was just taken."""
        phase = self.assignment.phase
        return self.state.step % phase.val_steps == 0 or self.state.step == phase.steps

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        self.network.eval()
        with torch.no_grad(), self.kernels.set_aside():
            yield
        self.network.train()

    def metrics(self) -> dict[str, float]:
        """Validate the leader's network, together with the other processes if the recipe can."""
        team = self.assignment.team if self.recipe.shares_validation else Team()
        team.adopt_buffers(self.network)
        with self.evaluating(), self.recipe.shared_among(team):
            return self.recipe.validate(self.network, self.assignment.phase)

    def _residence(self) -> Residence:
        """Choose where to cache the rows, now that the first step has shown how much memory a step takes."""
        wanted = self.assignment.settings.residence
        if wanted != "auto":
            return wanted
        spare = self.recipe.hardware.spare_bytes()
        if not spare:
            return "disk"  # on a CPU, the page cache is as fast as a copy in memory
        free = memory.free() // self.assignment.team.size_here
        return choose_residence(
            self.batches.table.bytes, 0 if self._crowded.exists() else spare, free
        )

    @contextlib.contextmanager
    def on_full_card(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            if self.batches.residence != "device" or self.assignment.settings.residence != "auto":
                raise
            files.write(self._crowded, b"")
            message = (
                f"{self.assignment.name}: the card is full, so the training rows will stay off it"
            )
            raise CardIsFull(message, saved=True) from None

    def follow(self) -> None:
        """Take steps for as long as the leader does."""
        with self.on_full_card():
            while self.assignment.team.goes_on():
                self.learn()
                if self.is_validating and self.recipe.shares_validation:
                    self.metrics()
