import contextlib
from collections.abc import Iterable
from functools import cached_property
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn, optim
from torch.nn import functional as F

from trainmake.errors import UserError
from trainmake.recipes import views
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import attends
from trainmake.recipes.base import Batch, Step, to_unit
from trainmake.recipes.classifier.depthwise import InStrips
from trainmake.recipes.classifier.learning import Loss
from trainmake.recipes.classifier.network import Network, Pooled, convolutions, for_other_classes
from trainmake.recipes.classifier.settings import ClassifierPhase, ClassifierSettings
from trainmake.recipes.classifying import Classifying
from trainmake.tables import targets
from trainmake.tables.rows import Table
from trainmake.train import weights
from trainmake.train.weights import State

_STANDARDISED_ROWS = 4096
_HEAD_RATE = 5000
"""Adam moves every weight of the head alike, so a step moves a logit in proportion to their number."""
_TRAINED_SIDE = 0.8
"""Crops show things larger than whole photos do. A wider gap in size than this spoils deep networks."""


class Classifier(Classifying[ClassifierSettings, ClassifierPhase, Network]):
    keeps = "last"  # a val split is seldom large enough to tell late checkpoints apart
    input_columns = ("images",)

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"image": to_unit(batch["images"])}

    def build(self, state: State | None) -> Network:
        settings, inputs = self.settings, self.context.inputs
        body: nn.Module
        if settings.is_pretrained:
            with self.context.opened("pretrained") as folder:
                backbone = loading.from_folder(folder, settings.image_size, stages=settings.stages)
            body = Pooled(backbone)
            width = loading.tried(backbone, settings.image_size).pooled("cls+mean").shape[1]
        elif settings.network:
            body, width = self.own_network(settings.network, settings.network_args), None
            self._check_logits(body)
        else:
            body, width = convolutions(settings.width), 8 * settings.width
        shape = (
            inputs["features_train"].meta.files["pooled.npy"].shape if settings.features else None
        )
        network = Network(body, width, self.classes.names, shape[1] if shape else None)
        return network.to(memory_format=self.hardware.layout)

    @torch.no_grad()
    def _check_logits(self, own: nn.Module) -> None:
        size, count = self.settings.image_size, len(self.classes.names)
        if (found := own.eval()(torch.zeros(1, 3, size, size)).shape[1:]) != (count,):
            raise UserError(
                f"{self.settings.network} gives {'x'.join(map(str, found))} logits, and the data has {count} classes."
            )

    def given_network(self, key: str) -> Network:
        network = self.network()
        with self.context.opened(key) as path:
            state = for_other_classes(self.read_weights(path), network.cpu(), self.classes.names)
            weights.load(network, state, path)
        return network.to(self.hardware.device)

    # Training

    def start(self, network: Network, phase: ClassifierPhase) -> None:
        if isinstance(body := network.body, Pooled):
            body.backbone.warn_of_unseen_pixels(
                self.settings.image_size, self.context.name, "image_size"
            )
            for each in self.settings.resolved_phases():
                loading.tried(body.backbone, self._train_size(network, cast(ClassifierPhase, each)))

    def training_rows(self, phase: ClassifierPhase) -> Table:
        taught = (self.settings.teacher and phase.alpha < 1) or self.settings.features
        table = self.table("train") if taught else targets.labelled(self.table("train"))
        if min(len(table), phase.batch) < 2:
            raise UserError(f"models.{self.context.name}: BatchNorm needs a `batch` of at least 2.")
        return table

    def _frozen(self, network: Network, phase: ClassifierPhase) -> list[nn.Module]:
        if not self.settings.is_pretrained:
            return []
        layers = [each for each in network.body.modules() if list(each.parameters(recurse=False))]
        return layers[: round(phase.frozen * len(layers))]

    def rate_scales(self, network: Network, phase: ClassifierPhase) -> dict[nn.Parameter, float]:
        if not self.settings.is_pretrained:
            return {}
        head = phase.head_lr_scale or _HEAD_RATE / cast(nn.Linear, network.head).in_features
        scales = dict.fromkeys(network.parameters(), head)
        scales |= dict.fromkeys(network.body.parameters(), 1.0)
        for layer in self._frozen(network, phase):
            scales |= dict.fromkeys(layer.parameters(recurse=False), 0.0)
        return scales

    def optimizer(
        self, parameters: Iterable[nn.Parameter], phase: ClassifierPhase
    ) -> optim.Optimizer:
        return optim.AdamW(parameters, weight_decay=phase.weight_decay, fused=True)

    @cached_property
    def _log_odds(self) -> Tensor:
        """(classes,): how common each class is among the training labels."""
        ones = targets.matrix(targets.labelled(self.table("train")).records, self.layout)
        counts = np.bincount(ones.indices, minlength=ones.shape[1]) + 1
        odds = counts / (ones.shape[0] + 2 - counts if self.classes.multilabel else counts.mean())
        return torch.tensor(np.log(odds), dtype=torch.float32, device=self.hardware.device)

    @cached_property
    def _feature_statistics(self) -> tuple[Tensor, Tensor]:
        pooled = self.sample(self.table("train").only("pooled"), _STANDARDISED_ROWS)[
            "pooled"
        ].float()
        return pooled.mean(0), pooled.std(0).clamp_min(1e-3)

    def _train_size(self, network: Network, phase: ClassifierPhase) -> int:
        size, body = self.settings.image_size, network.body
        if (
            phase.train_size
            or not isinstance(body, Pooled)
            or body.backbone.fixed_size
            or attends(body)
        ):
            return phase.train_size or size
        return min(max(16 * round(_TRAINED_SIDE * size / 16), 32), size)

    def view_size(self, network: Network) -> int:
        return self._train_size(network, cast(ClassifierPhase, self.settings.resolved_phases()[-1]))

    def _view(self, batch: Batch, phase: ClassifierPhase) -> tuple[Tensor, Tensor | None]:
        """A view of each photo, and the teacher's logits: for that same view, where it stored any."""
        count, device = len(batch["images"]), self.hardware.device
        if "views" not in batch:
            chosen = views.choose(torch.rand(count, views.NUMBERS, device=device), phase)
            return chosen, batch.get("outputs")
        pick = (
            torch.arange(count, device=device),
            torch.randint(batch["views"].shape[1], (count,), device=device),
        )
        logits = batch["view_outputs"][pick].float()
        if "view_classes" in batch:
            logits = views.restored(logits, batch["view_classes"][pick], len(self.classes.names))
        return batch["views"][pick], logits

    def loss(
        self, network: Network, batch: Batch, step: Step[ClassifierPhase]
    ) -> dict[str, Tensor]:
        phase = step.phase
        for layer in self._frozen(network, phase):
            layer.training = False
        for layer in network.body.modules() if self.settings.is_pretrained else ():
            if phase.frozen_norm and isinstance(layer, nn.BatchNorm2d):
                layer.training = False
        view, teacher = self._view(batch, phase)
        images = views.draw(to_unit(batch["images"]), view, self._train_size(network, phase))
        on_cpu = self.hardware.device.type == "cpu" and not torch.compiler.is_compiling()
        with self.hardware.autocast(), InStrips() if on_cpu else contextlib.nullcontext():
            features = network(images, headless=True)
        prior = phase.balance * self._log_odds
        loss = Loss(
            self.classes.multilabel, phase.alpha, phase.temperature, phase.label_smoothing, prior
        )
        kept = F.dropout(features.float(), phase.dropout * isinstance(network.head, nn.Linear))
        terms = loss(network.head(kept), batch, teacher)
        if network.projector is not None:
            mean, deviation = self._feature_statistics
            wanted = (batch["pooled"].float() - mean) / deviation
            terms["features"] = F.mse_loss(network.projector(features.float()), wanted)
            terms["loss"] = terms["loss"] + phase.feature_weight * terms["features"]
        return terms

    def parameters(self, network: Network) -> int:
        named = network.named_parameters()
        return sum(each.numel() for name, each in named if not name.startswith("projector."))

    def finalise(self, network: Network) -> None:
        if self.settings.calibrate:
            network.confidence.mul_(self.calibration(network))
