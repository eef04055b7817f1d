import contextlib
import statistics
from collections.abc import Iterable
from functools import cached_property
from typing import cast

import numpy as np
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
_NORM_ROWS = 2048
_USUAL_WEIGHT = 0.1
"""The root mean square of the weights of a network that `relative_lr` trains at `lr` itself."""


class FineTuning(PhotoRecipe[SettingsT, PhaseT, NetworkT, TaskT]):
    keeps = "last"  # a val split is seldom large enough to tell late checkpoints apart
    input_columns = ("images",)
    head_rate = 5000
    """The head's rate multiple is this over its input width, since Adam's steps add up across the inputs."""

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

    def _held_still(self, network: NetworkT, phase: PhaseT) -> list[nn.Module]:
        """Return the layers that stay in their mode for inference while the phase trains."""
        is_held = self.settings.is_pretrained and phase.frozen_norm
        norms = [
            each for each in network.body.modules() if is_held and isinstance(each, nn.BatchNorm2d)
        ]
        return self._frozen(network, phase) + norms

    @cached_property
    def _weight_scale(self) -> float:
        """How large the published weights are. Adam's steps ignore that, and too large a step ruins a layer."""
        matrices = (each.detach() for each in self.pretrained()[0].parameters() if each.ndim > 1)
        sizes = [
            float(each.double().square().mean().sqrt())
            for each in matrices
            if min(each.shape[:2]) > 1
        ]
        return float(np.clip(round(statistics.median(sizes) / _USUAL_WEIGHT, 2), 0.1, 4))

    def rate_scales(self, network: NetworkT, phase: PhaseT) -> dict[nn.Parameter, float]:
        if not self.settings.is_pretrained:
            return {}
        head = phase.head_lr_scale or self.head_rate / cast(nn.Linear, network.head).in_features
        scales = dict.fromkeys(network.parameters(), head)
        scales |= dict.fromkeys(
            network.body.parameters(), self._weight_scale if phase.relative_lr else 1.0
        )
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
        usual = min(max(16 * round(phase.train_scale * size / 16), 32), size) if shrinks else size
        return phase.train_size or usual

    def view_size(self, network: NetworkT) -> int:
        return self.train_size(network, cast(PhaseT, self.settings.resolved_phases()[-1]))

    def training_pass(
        self, network: NetworkT, images: Tensor, phase: PhaseT
    ) -> tuple[Tensor, Tensor]:
        """Return the body's features and the head's outputs, with the phase's frozen layers and dropout."""
        for layer in self._held_still(network, phase):
            layer.training = False
        on_cpu = self.hardware.device.type == "cpu" and not torch.compiler.is_compiling()
        with self.hardware.autocast(), InStrips() if on_cpu else contextlib.nullcontext():
            features = network(images, headless=True)
        kept = F.dropout(features.float(), phase.dropout * isinstance(network.head, nn.Linear))
        return features, network.head(kept)

    def training_sample(self, count: int) -> Table:
        """Return up to `count` training photos with targets, in a shuffled order that never changes."""
        table = self.judged("train")
        return table.subset(np.random.default_rng(0).permutation(len(table))[:count].tolist())

    def body_features(self, network: NetworkT, table: Table) -> Tensor:
        """Return the body's (N,D) vectors for the table's whole photos."""
        with torch.no_grad(), self.hardware.autocast():
            batches = self.batches(table.only("images"))
            return torch.cat([network.body(self.inputs(each)["image"]).float() for each in batches])

    def finalise(self, network: NetworkT) -> None:
        if self.settings.refresh_norm:
            self._refresh_norms(network)

    def _refresh_norms(self, network: NetworkT) -> None:
        """Measure the live BatchNorm statistics again on whole photos, since training saw only crops."""
        held = self._held_still(network, cast(PhaseT, self.settings.resolved_phases()[-1]))
        kinds = (nn.BatchNorm1d, nn.BatchNorm2d)
        live = [each for each in network.modules() if isinstance(each, kinds) and each not in held]
        table = self.training_sample(_NORM_ROWS).only("images")
        if len(table) < 2:
            return
        for norm in live:
            norm.reset_running_stats()
            norm.train().momentum = None  # a plain mean over the batches
        for rows in np.array_split(np.arange(len(table)), max(len(table) // self.eval_batch, 1)):
            self.predict(network, self.sample(table.subset(rows.tolist()), len(rows)))
        network.eval()
