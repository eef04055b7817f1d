from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake.recipes.base import Batch, Step, to_unit, views
from trainmake.recipes.classifier.loss import Loss
from trainmake.recipes.classifier.network import Network, for_other_classes
from trainmake.recipes.classifier.settings import ClassifierPhase, ClassifierSettings
from trainmake.recipes.finetuning.recipe import FineTuning
from trainmake.tables import targets
from trainmake.tasks.classification.task import Classification
from trainmake.train import weights
from trainmake.train.weights import State

_STANDARDISED_ROWS = 4096


class Classifier(FineTuning[ClassifierSettings, ClassifierPhase, Network, Classification]):
    teacher_is_rival = True

    def build(self, state: State | None) -> Network:
        names, stored = self.task.classes.names, self.context.inputs.get("features_train")
        shape = stored.meta.files["pooled.npy"].shape if stored else None
        network = Network(*self.body(len(names), "classes"), names, shape[1] if shape else None)
        return network.to(memory_format=self.hardware.layout)

    def given_network(self, key: str) -> Network:
        network = self.network()
        with self.context.opened(key) as path:
            state = for_other_classes(
                self.read_weights(path), network.cpu(), self.task.classes.names
            )
            weights.load(network, state, path)
        return network.to(self.hardware.device)

    def learns_unlabelled(self, phase: ClassifierPhase) -> bool:
        return bool((self.settings.teacher and phase.alpha < 1) or self.settings.features)

    @cached_property
    def _log_odds(self) -> Tensor:
        """(classes,): the log of each class's relative frequency, or odds, among the training labels."""
        ones = targets.matrix(self.judged("train").records, self.layout)
        counts = np.bincount(ones.indices, minlength=ones.shape[1]) + 1
        odds = counts / (
            ones.shape[0] + 2 - counts if self.task.classes.multilabel else counts.mean()
        )
        return torch.tensor(np.log(odds), dtype=torch.float32, device=self.hardware.device)

    @cached_property
    def _feature_statistics(self) -> tuple[Tensor, Tensor]:
        batch = self.sample(self.table("train").only("pooled"), _STANDARDISED_ROWS)
        pooled = batch["pooled"].float()
        return pooled.mean(0), pooled.std(0).clamp_min(1e-3)

    def _taught_view(
        self, batch: Batch, phase: ClassifierPhase, size: int
    ) -> tuple[Tensor, Tensor | None]:
        """Return a view of each photo and the teacher's logits, replaying a stored view if there are any."""
        if "views" not in batch:
            return self.view(batch, phase, size), batch.get("outputs")
        (count, stored, _), device = batch["views"].shape, self.hardware.device
        pick = torch.arange(count, device=device), torch.randint(stored, (count,), device=device)
        logits = batch["view_outputs"][pick].float()
        if "view_classes" in batch:
            logits = views.restored(
                logits, batch["view_classes"][pick], len(self.task.classes.names)
            )
        return views.draw(to_unit(batch["images"]), batch["views"][pick], size), logits

    def loss(
        self, network: Network, batch: Batch, step: Step[ClassifierPhase]
    ) -> dict[str, Tensor]:
        phase, multilabel = step.phase, self.task.classes.multilabel
        images, teacher = self._taught_view(batch, phase, self.train_size(network, phase))
        features, logits = self.training_pass(network, images, phase)
        prior = phase.balance * self._log_odds
        loss = Loss(multilabel, phase.alpha, phase.temperature, phase.label_smoothing, prior)
        terms = loss(logits, batch, teacher)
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
            network.confidence.mul_(self.task.calibration(self.scored(network, self.held_out)))
