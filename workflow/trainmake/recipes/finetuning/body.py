"""Training a network whose body may be pretrained: which layers learn, and how fast."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

import torch
from torch import nn, optim
from typing_extensions import TypeVar

from trainmake.errors import UserError
from trainmake.recipes.base.photos import PhotoRecipe, TaskT
from trainmake.recipes.finetuning.depthwise import InStrips
from trainmake.recipes.finetuning.network import Bodied
from trainmake.recipes.finetuning.settings import BodyPhase, BodySettings
from trainmake.tables.rows import Table
from trainmake.train import weights

SettingsT = TypeVar("SettingsT", bound=BodySettings)
PhaseT = TypeVar("PhaseT", bound=BodyPhase)
NetworkT = TypeVar("NetworkT", bound=Bodied)


class BodyTuning(PhotoRecipe[SettingsT, PhaseT, NetworkT, TaskT]):
    # A val split is seldom large enough to tell late checkpoints apart.
    keeps: Literal["best", "last", "average"] = "last"
    input_columns: tuple[str, ...] = ("images",)

    @abstractmethod
    def head_scale(self, network: NetworkT, phase: PhaseT) -> float:
        """Return the multiple of the rate at which the new layers on a pretrained body learn."""

    def learns_unlabelled(self, phase: PhaseT) -> bool:
        """Return whether photos without a target are trained on too, for example from a teacher."""
        return False

    def given_network(self, key: str) -> NetworkT:
        network = self.network().cpu()
        with self.context.opened(key) as path:
            weights.load(network, network.remap_head(self.read_weights(path)), path)
        return network.to(self.hardware.device)

    def training_rows(self, phase: PhaseT) -> Table:
        table = self.table("train") if self.learns_unlabelled(phase) else self.judged("train")
        if min(len(table), phase.batch) < 2:
            raise UserError(f"models.{self.context.name}: BatchNorm needs a `batch` of at least 2.")
        return table

    def _frozen(self, network: NetworkT, phase: PhaseT) -> list[nn.Module]:
        if not self.settings.is_pretrained:
            return []
        layers = [each for each in network.body.modules() if list(each.parameters(recurse=False))]
        return layers[: round(phase.frozen * len(layers))]

    def _held_still(self, network: NetworkT, phase: PhaseT) -> list[nn.Module]:
        """Return the layers that stay in their mode for inference while the phase trains."""
        is_held = self.settings.is_pretrained and phase.frozen_norm
        norms = [
            each for each in network.body.modules() if is_held and isinstance(each, nn.BatchNorm2d)
        ]
        return self._frozen(network, phase) + norms

    @cached_property
    def body_scale(self) -> float:
        """The multiple of the rate at which the pretrained layers learn."""
        return self._backbone().weight_scale()

    def rate_scales(self, network: NetworkT, phase: PhaseT) -> dict[nn.Parameter, float]:
        if not self.settings.is_pretrained:
            return {}
        scales = dict.fromkeys(network.parameters(), self.head_scale(network, phase))
        scales |= dict.fromkeys(network.body.parameters(), self.body_scale)
        for layer in self._frozen(network, phase):
            scales |= dict.fromkeys(layer.parameters(recurse=False), 0.0)
        return scales

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: PhaseT) -> optim.Optimizer:
        return optim.AdamW(parameters, weight_decay=phase.weight_decay, fused=True)

    @contextlib.contextmanager
    def training_mode(self, network: NetworkT, phase: PhaseT) -> Iterator[None]:
        """Set up a forward pass of training, with the phase's frozen layers and the device's precision."""
        for layer in self._held_still(network, phase):
            layer.training = False
        on_cpu = self.hardware.device.type == "cpu" and not torch.compiler.is_compiling()
        with self.hardware.autocast(), InStrips() if on_cpu else contextlib.nullcontext():
            yield
