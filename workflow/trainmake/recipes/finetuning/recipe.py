import contextlib
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn, optim
from torch.nn import functional as F
from typing_extensions import TypeVar

from trainmake.errors import UserError
from trainmake.export.deployable import named_outputs
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Pooled
from trainmake.recipes.base.photos import PhotoRecipe, TaskT
from trainmake.recipes.finetuning.depthwise import InStrips
from trainmake.recipes.finetuning.network import Headed, convolutions
from trainmake.recipes.finetuning.settings import FineTuningPhase, FineTuningSettings
from trainmake.tables.rows import Table

SettingsT = TypeVar("SettingsT", bound=FineTuningSettings)
PhaseT = TypeVar("PhaseT", bound=FineTuningPhase)
NetworkT = TypeVar("NetworkT", bound=Headed)
_HEAD_RATE = 5000
"""The head's rate multiple is this over its input width, since Adam's steps add up across the inputs."""
_TRAINED_SIDE = 0.8
"""The training size over `image_size`, to offset the zoom of crops. A smaller ratio hurts deep networks."""


class FineTuning(PhotoRecipe[SettingsT, PhaseT, NetworkT, TaskT]):
    keeps = "last"  # a val split is seldom large enough to tell late checkpoints apart
    input_columns = ("images",)

    def body(self, count: int, what: str) -> tuple[nn.Module, int | None]:
        """Return the body and its feature width. The width is None for a user's body with `count` outputs."""
        settings = self.settings
        if settings.is_pretrained:
            return self.pretrained()
        if not settings.network:
            return convolutions(settings.width), 8 * settings.width
        own, size = self.own_network(settings.network, settings.network_args), settings.image_size
        with torch.no_grad():
            found = named_outputs(own.eval()(torch.zeros(1, 3, size, size)), self.task.outputs)
        if (shape := found[name := self.task.outputs[0]].shape[1:]) != (count,):
            raise UserError(
                f"{settings.network} gives {'x'.join(map(str, shape))} {name}, and the data has {count} {what}."
            )
        return own, None

    def start(self, network: NetworkT, phase: PhaseT) -> None:
        super().start(network, phase)
        if isinstance(body := network.body, Pooled):
            size = self.settings.image_size
            body.backbone.warn_of_unseen_pixels(size, self.context.name, "image_size")
            for each in self.settings.resolved_phases():
                loading.trial_tokens(body.backbone, self.train_size(network, cast(PhaseT, each)))

    def learns_unlabelled(self, phase: PhaseT) -> bool:
        """Return whether photos without a target are trained on too, for example from a teacher."""
        return False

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

    def rate_scales(self, network: NetworkT, phase: PhaseT) -> dict[nn.Parameter, float]:
        if not self.settings.is_pretrained:
            return {}
        head = phase.head_lr_scale or _HEAD_RATE / cast(nn.Linear, network.head).in_features
        scales = dict.fromkeys(network.parameters(), head)
        scales |= dict.fromkeys(network.body.parameters(), 1.0)
        for layer in self._frozen(network, phase):
            scales |= dict.fromkeys(layer.parameters(recurse=False), 0.0)
        return scales

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: PhaseT) -> optim.Optimizer:
        return optim.AdamW(parameters, weight_decay=phase.weight_decay, fused=True)

    def train_size(self, network: NetworkT, phase: PhaseT) -> int:
        size, body = self.settings.image_size, network.body
        # Layers named for attention mark the networks with position embeddings, which suit one size.
        attends = any("Attention" in type(each).__name__ for each in body.modules())
        shrinks = isinstance(body, Pooled) and not (body.backbone.fixed_size or attends)
        usual = min(max(16 * round(_TRAINED_SIDE * size / 16), 32), size) if shrinks else size
        return phase.train_size or usual

    def view_size(self, network: NetworkT) -> int:
        return self.train_size(network, cast(PhaseT, self.settings.resolved_phases()[-1]))

    def training_pass(
        self, network: NetworkT, images: Tensor, phase: PhaseT
    ) -> tuple[Tensor, Tensor]:
        """Return the body's features and the head's outputs, with the phase's frozen layers and dropout."""
        for layer in self._frozen(network, phase):
            layer.training = False
        for layer in network.body.modules() if self.settings.is_pretrained else ():
            if phase.frozen_norm and isinstance(layer, nn.BatchNorm2d):
                layer.training = False
        on_cpu = self.hardware.device.type == "cpu" and not torch.compiler.is_compiling()
        with self.hardware.autocast(), InStrips() if on_cpu else contextlib.nullcontext():
            features = network(images, headless=True)
        kept = F.dropout(features.float(), phase.dropout * isinstance(network.head, nn.Linear))
        return features, network.head(kept)
