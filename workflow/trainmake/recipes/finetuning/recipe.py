from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from typing_extensions import TypeVar

from trainmake.errors import UserError
from trainmake.export.deployable import named_outputs
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Pooled
from trainmake.recipes.base.photos import TaskT
from trainmake.recipes.finetuning.body import BodyTuning
from trainmake.recipes.finetuning.network import Headed, convolutions
from trainmake.recipes.finetuning.settings import FineTuningPhase, FineTuningSettings
from trainmake.tables.rows import Array, Table

SettingsT = TypeVar("SettingsT", bound=FineTuningSettings)
PhaseT = TypeVar("PhaseT", bound=FineTuningPhase)
NetworkT = TypeVar("NetworkT", bound=Headed)
_NORM_ROWS = 2048


class FineTuning(BodyTuning[SettingsT, PhaseT, NetworkT, TaskT]):
    """A recipe whose network is a body that gives one vector, and a linear head."""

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
        name = self.task.outputs[0]
        shape = found[name].shape[1:]
        if shape != (count,):
            raise UserError(
                f"{settings.network} gives {'x'.join(map(str, shape))} {name}, and the data has {count} {what}."
            )
        return own, None

    def start(self, network: NetworkT, phase: PhaseT) -> None:
        super().start(network, phase)
        body = network.body
        if isinstance(body, Pooled):
            size = self.settings.image_size
            body.backbone.warn_of_unseen_pixels(size, self.context.name, "image_size")
            for each in self.settings.resolved_phases():
                loading.trial_tokens(body.backbone, self.train_size(network, cast(PhaseT, each)))

    def head_scale(self, network: NetworkT, phase: PhaseT) -> float:
        return phase.head_lr_scale or self.head_rate / cast(nn.Linear, network.head).in_features

    def train_size(self, network: NetworkT, phase: PhaseT) -> int:
        return phase.train_size or self.settings.image_size

    def view_size(self, network: NetworkT) -> int:
        return self.train_size(network, cast(PhaseT, self.settings.resolved_phases()[-1]))

    def training_pass(
        self, network: NetworkT, images: Tensor, phase: PhaseT
    ) -> tuple[Tensor, Tensor]:
        """Return the body's features and the head's outputs, with the phase's frozen layers and dropout."""
        with self.training_mode(network, phase):
            features = network(images, headless=True)
        kept = F.dropout(features.float(), phase.dropout * isinstance(network.head, nn.Linear))
        return features, network.head(kept)

    def body_features(self, network: NetworkT, table: Table) -> Tensor:
        """Return the body's (N,D) vectors for the table's whole photos."""
        with torch.no_grad(), self.hardware.autocast():
            batches = self.batches(table.only("images"))
            return torch.cat([network.body(self.inputs(each)["image"]).float() for each in batches])

    def embeddings(self, network: NetworkT, table: Table) -> Array:
        return self.body_features(network, table).cpu().numpy()

    def finalise(self, network: NetworkT) -> None:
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
