"""One optimiser step. No value is read back to the host, so a GPU's queue stays full."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from trainmake.compute.seeding import reseed
from trainmake.compute.team import Team
from trainmake.config.models import Phase
from trainmake.train.batches import Division
from trainmake.train.trainable import Batch, Step, Trainable
from trainmake.train.weights import State

_AVERAGE = "average"


def learning_rate(phase: Phase, step: int) -> float:
    """Return the rate at `step`: the lower of a linear warm-up and a cosine from `lr` to `lr_end`."""
    cosine = (
        phase.lr_end + (phase.lr - phase.lr_end) * (1 + math.cos(math.pi * step / phase.steps)) / 2
    )
    return min(phase.lr * (step + 1) / max(phase.warmup * phase.steps, 1), cosine)


class _Loss(nn.Module):
    """A recipe's loss as one module for DDP to wrap, so that a recipe may call any part of its network."""

    def __init__(self, recipe: Trainable, network: nn.Module) -> None:
        super().__init__()
        self.recipe = recipe
        self.network = network

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        terms = self.recipe.loss(self.network, batch, step)
        return {name: each if name == "loss" else each.detach() for name, each in terms.items()}


class Stepper:
    def __init__(
        self,
        recipe: Trainable,
        network: nn.Module,
        phase: Phase,
        seed: list[int],
        division: Division,
        team: Team | None = None,
    ) -> None:
        self.recipe = recipe
        self.phase = phase
        self._seed = seed
        self._division = division
        self._team = team or Team()
        scales, groups = recipe.rate_scales(network, phase), defaultdict(list)
        for parameter in (parameter for parameter, scale in scales.items() if not scale):
            parameter.requires_grad_(False)
        self._parameters = [
            parameter for parameter in network.parameters() if parameter.requires_grad
        ]
        for parameter in self._parameters:
            groups[scales.get(parameter, 1.0)].append(parameter)
        first = 1.0 if 1.0 in groups else next(iter(groups))
        self.optimizer = recipe.optimizer(groups.pop(first), phase)
        self.optimizer.param_groups[0]["scale"] = first
        for scale, parameters in groups.items():
            self.optimizer.add_param_group({"params": parameters, "scale": scale})
        self._loss = self._team.wrap_ddp(_Loss(recipe, network), recipe.hardware.device)

    def gradients(self, number: int, batch: Batch) -> dict[str, Tensor]:
        """Accumulate the whole batch's gradients in the parameters, and return the terms of the loss."""
        division, totals = self._division, dict[str, Tensor]()
        first = division.start(division.mine.start)
        self.optimizer.zero_grad()
        for piece in division.mine:
            rows = slice(division.start(piece) - first, division.start(piece + 1) - first)
            share = (rows.stop - rows.start) / division.rows
            # A piece draws the same random numbers whichever process runs it.
            reseed([*self._seed, number, 1 + piece], self.recipe.hardware.device)
            with self._exchanging(piece == division.mine[-1]):
                part = {name: values[rows] for name, values in batch.items()}
                terms = self._loss(part, Step(number, self.phase))
                (terms["loss"] * (share * division.processes)).backward()
            for name, value in terms.items():
                weighted = value.detach().float() * share
                totals[name] = totals[name] + weighted if name in totals else weighted
        return self._team.summed(totals)

    def _exchanging(self, now: bool) -> contextlib.AbstractContextManager[None]:
        if isinstance(self._loss, nn.parallel.DistributedDataParallel) and not now:
            return self._loss.no_sync()
        return contextlib.nullcontext()

    def __call__(self, number: int, batch: Batch) -> dict[str, Tensor]:
        return self.gradients(number, batch) | self.update(number)

    def update(self, number: int) -> dict[str, Tensor]:
        """Take the optimiser's step, and return the gradient's norm for the log if clipping is on."""
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.phase, number) * group.get("scale", 1)
        terms, limit = {}, self.phase.clip_norm
        if limit is not None:
            terms["grad_norm"] = nn.utils.clip_grad_norm_(self._parameters, limit)
        self.optimizer.step()
        share = self.recipe.averaged_share(self.phase)
        if share:
            self._average(1 / max(min(number + 1, share * self.phase.steps), 1))
        return terms

    @torch.no_grad()
    def _average(self, weight: float) -> None:
        """Update the moving averages. They live in the optimiser's state, so each checkpoint has them."""
        states = self.optimizer.state
        for parameter in (each for each in states if _AVERAGE not in states[each]):
            states[parameter][_AVERAGE] = parameter.detach().clone()
        torch._foreach_lerp_([state[_AVERAGE] for state in states.values()], list(states), weight)

    def averages(self, network: nn.Module) -> State:
        """Return the moving average of each parameter that has one, by the parameter's name."""
        states = ((name, self.optimizer.state.get(p, {})) for name, p in network.named_parameters())
        return {name: state[_AVERAGE] for name, state in states if _AVERAGE in state}

    def optimizer_state(self) -> State:
        state = self.optimizer.state_dict()["state"]
        return {
            f"{number}/{name}": torch.as_tensor(value)
            for number, values in state.items()
            for name, value in values.items()
            if value is not None
        }

    def restore_optimizer(self, flat: Mapping[str, Tensor]) -> None:
        state: dict[int, State] = {}
        parameters = [
            parameter for group in self.optimizer.param_groups for parameter in group["params"]
        ]
        for key, value in flat.items():
            number, name = key.split("/")
            # Fused Adam ignores strides, so each moment needs the memory layout of its parameter.
            like = parameters[int(number)]
            state.setdefault(int(number), {})[name] = (
                torch.empty_like(like).copy_(value) if value.shape == like.shape else value
            )
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state})
