import dataclasses
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import cast

import torch
from torch import Tensor, nn, optim
from typing_extensions import TypeVar

from trainmake.export.deployable import Deployable
from trainmake.recipes.backbones import loading
from trainmake.recipes.backbones.backbone import Backbone, for_inference
from trainmake.recipes.base import Batch, Context, to_unit
from trainmake.recipes.base.photos import TaskT
from trainmake.recipes.base.views import draw
from trainmake.recipes.dense import views
from trainmake.recipes.dense.network import DenseNetwork
from trainmake.recipes.dense.settings import DensePhase, DenseSettings
from trainmake.recipes.finetuning.body import BodyTuning
from trainmake.recipes.finetuning.folding import Folded
from trainmake.tables.rows import Array, Table
from trainmake.train import compiling
from trainmake.train.muon import Muon
from trainmake.train.weights import State

SettingsT = TypeVar("SettingsT", bound=DenseSettings)
NetworkT = TypeVar("NetworkT", bound=DenseNetwork)
PREVIEWED = 8


class DenseTuning(BodyTuning[SettingsT, DensePhase, NetworkT, TaskT]):
    eval_batch = 4
    input_columns = ("images", "extent")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._folded: dict[NetworkT, Folded] = {}
        if cast(DensePhase, self.settings.resolved_phases()[-1]).average:
            self.keeps = "average"

    @abstractmethod
    def on_backbone(self, body: Backbone, channels: list[int]) -> NetworkT:
        """Return a new network on a backbone whose maps have these channels, the finest first."""

    @abstractmethod
    def after_trunk(self, network: NetworkT) -> nn.Module:
        """Return the module from the trunk's maps to an export's outputs."""

    def build(self, state: State | None) -> NetworkT:
        body, size = self._backbone(pyramid=True), self.settings.image_size
        tokens = loading.trial_tokens(body, size)
        body.drop_unused(size)
        channels = [each.shape[1] for each in (*tokens.earlier, tokens.patches)]
        return self.on_backbone(body, channels).to(memory_format=self.hardware.layout)

    def start(self, network: NetworkT, phase: DensePhase) -> None:
        super().start(network, phase)
        for each in self.settings.resolved_phases():
            side = self.view_side(network, cast(DensePhase, each))
            loading.trial_tokens(cast(Backbone, network.body), side)

    def head_scale(self, network: NetworkT, phase: DensePhase) -> float:
        return phase.head_lr_scale

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: DensePhase) -> optim.Optimizer:
        if phase.optimiser == "muon":
            return Muon(parameters, weight_decay=phase.weight_decay, fused=True)
        return super().optimizer(parameters, phase)

    def averaged_share(self, phase: DensePhase) -> float:
        return phase.average

    def view_side(self, network: NetworkT, phase: DensePhase) -> int:
        size = self.settings.image_size
        return size if cast(Backbone, network.body).fixed_size else min(phase.train_size, size)

    def _folding(
        self, network: NetworkT, phase: DensePhase, images: Tensor
    ) -> AbstractContextManager[object]:
        if compiling.is_applied(network):
            return nullcontext()  # the compiler fuses the norms itself
        if network not in self._folded:
            norms = [n for n in self._held_still(network, phase) if isinstance(n, nn.BatchNorm2d)]
            self._folded[network] = Folded(network.body, norms, images[:1])
        return self._folded[network]

    def maps_of_views(
        self, network: NetworkT, batch: Batch, phase: DensePhase, targets: tuple[Tensor, Tensor]
    ) -> tuple[tuple[Tensor, ...], Tensor]:
        """Run a pass of training on a view of each photo. Return the trunk's maps, and the (B,9) views."""
        side, extent = self.view_side(network, phase), batch["extent"]
        uniform = torch.rand(len(extent), views.NUMBERS, device=self.hardware.device)
        chosen = views.choose(uniform, *targets, extent, side / self.settings.image_size, phase)
        images = draw(to_unit(batch["images"]), chosen, side, outside="zeros")
        with self.training_mode(network, phase), self._folding(network, phase, images):
            return network(images), chosen

    def maps(self, network: NetworkT, batch: Batch) -> tuple[Tensor, ...]:
        with self.hardware.autocast():
            return network(self.inputs(batch)["image"])

    def embeddings(self, network: NetworkT, table: Table) -> Array:
        images = (self.inputs(batch)["image"] for batch in self.batches(table))
        with self.hardware.autocast():
            pooled = [network.body(each).patches.float().mean((2, 3)) for each in images]
        return torch.cat(pooled).cpu().numpy()

    def deployable(self, network: NetworkT) -> Deployable:
        trunk = network.trunk()
        return dataclasses.replace(
            super().deployable(network),
            module=trunk,
            after=self.after_trunk(network),
            opencv="if it can",
            lowered=lambda kind: for_inference(trunk, self.settings.image_size),
        )
