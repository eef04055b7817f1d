import copy
import dataclasses
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.export.deployable import Deployable
from trainmake.recipes.base import Batch, Step
from trainmake.recipes.finetuning.network import Headed
from trainmake.recipes.finetuning.recipe import FineTuning
from trainmake.recipes.regressor.settings import RegressorPhase, RegressorSettings
from trainmake.tasks.regression.task import Regression
from trainmake.train.weights import State

_QUADRATIC_WITHIN = 0.1
"""The smooth L1 loss's beta, in spreads. Larger errors count linearly, like the score, to resist outliers."""


class Rescale(nn.Module):
    """Converts standardised values, in spreads from the median, to the dataset's own units and range."""

    median: Tensor
    spread: Tensor
    least: Tensor
    most: Tensor

    def __init__(self, task: Regression) -> None:
        super().__init__()
        for name in ("median", "spread", "least", "most"):
            self.register_buffer(name, torch.tensor(task.about[name], dtype=torch.float32))

    def forward(self, values: Tensor) -> Tensor:
        return (values.float() * self.spread + self.median).clamp(self.least, self.most)


class RegressorNetwork(Headed):
    """(B,3,S,S) in [0,1] to (B,T) values. The head predicts standardised values, so one rate suits all."""

    rescale: nn.Module

    def finished(self, outputs: Tensor) -> Tensor:
        return self.rescale(outputs)


class Regressor(FineTuning[RegressorSettings, RegressorPhase, RegressorNetwork, Regression]):
    @cached_property
    def body_scale(self) -> float:
        """A regressor's layers take `lr` itself, because a rate in proportion to the weights measured worse."""
        return 1.0

    def build(self, state: State | None) -> RegressorNetwork:
        count = len(self.task.names)
        network = RegressorNetwork(*self.body(count, "values"), count)
        network.rescale = Rescale(self.task)
        for parameter in network.head.parameters():
            nn.init.zeros_(parameter)  # an untrained network then predicts the median
        return network.to(memory_format=self.hardware.layout)

    def loss(
        self, network: RegressorNetwork, batch: Batch, step: Step[RegressorPhase]
    ) -> dict[str, Tensor]:
        images = self.view(batch, step.phase, self.train_size(network, step.phase))
        _, found = self.training_pass(network, images, step.phase)
        median, spread, least, most = network.rescale.buffers()
        values = batch["values"]
        wanted = (values - median) / spread
        # The output is clipped to the training range, so passing the end that is wanted costs nothing.
        passed = ((values <= least) & (found < wanted)) | ((values >= most) & (found > wanted))
        errors = F.smooth_l1_loss(
            found, wanted.nan_to_num(), reduction="none", beta=_QUADRATIC_WITHIN
        )
        return {"loss": (errors * (wanted.isfinite() & ~passed)).mean()}

    def deployable(self, network: RegressorNetwork) -> Deployable:
        """Restore the units in float after the network, as int8 gives a layer's outputs one shared range."""
        in_spreads = copy.deepcopy(network)
        in_spreads.rescale = nn.Identity()
        return dataclasses.replace(super().deployable(in_spreads), after=network.rescale)
