"""Fine-tuning a published detector by its own loss, on the `detector` recipe's views."""

from typing import Any

import torch
from torch import Tensor, nn

from trainmake.errors import UserError, first_line
from trainmake.recipes.base import Batch, PhotoRecipe, Step
from trainmake.recipes.dense.settings import DensePhase
from trainmake.recipes.detector import views
from trainmake.recipes.detector.query_network import QueryNetwork
from trainmake.recipes.detector.recipe import Detector
from trainmake.recipes.published import folders
from trainmake.tables.boxes import CLASS, CORNERS, STANDING, Standing
from trainmake.tables.rows import Array, Table
from trainmake.train.weights import State

_BODY_SCALE, _PUBLISHED_SCALE = 0.03, 0.3
"""At the default rate, these give about the 1e-5 and the 1e-4 at which DETR's two parts were trained."""
_LEAST_SIDE = 0.005
"""A box of which a view shows a narrower strip is not taught."""


class QueryDetector(Detector):
    def build(self, state: State | None) -> Any:
        with self.context.opened("pretrained") as folder:
            network = QueryNetwork(folder, self.task.names, self.sides)
        folders.use_precision(network.model, self.hardware)
        return self.with_reject_threshold(network, state)

    def start(self, network: Any, phase: DensePhase) -> None:
        PhotoRecipe.start(self, network, phase)
        try:
            with torch.no_grad():
                self.maps(network, self.sample(self.held_out, 1))
        except (ValueError, RuntimeError) as fault:
            raise UserError(
                f"models.{self.context.name}: its `network` cannot run at this `image_size`, so try the size that it was published for. It said: {first_line(fault)}"
            ) from fault

    def rate_scales(self, network: Any, phase: DensePhase) -> dict[nn.Parameter, float]:
        scales = dict.fromkeys(network.parameters(), _PUBLISHED_SCALE)
        scales |= dict.fromkeys(network.body.parameters(), _BODY_SCALE)
        scales |= dict.fromkeys(map(network.get_parameter, network.class_rows), phase.head_lr_scale)
        for layer in self._frozen(network, phase):
            scales |= dict.fromkeys(layer.parameters(recurse=False), 0.0)
        return scales

    def loss(self, network: Any, batch: Batch, step: Step[DensePhase]) -> dict[str, Tensor]:
        """A query's box is a share of the whole input, so a view has the whole canvas's size."""
        boxes = self.boxes_on_canvas(batch)
        images, chosen = self.views(
            batch, step.phase, views.targets(boxes, self._class_weights), self.side
        )
        moved = views.moved(boxes, chosen)
        corners = moved[..., CORNERS]
        # The loss cannot ignore a box, so one that the view cuts is taught as far as it shows.
        is_taught = (moved[..., CLASS] >= 0) & (boxes[..., STANDING] == Standing.ORDINARY)
        is_taught &= (corners[..., 2:] - corners[..., :2]).amin(2) > _LEAST_SIDE
        rows = (each[kept] for each, kept in zip(moved, is_taught, strict=True))
        for layer in self._held_still(network, step.phase):
            layer.training = False
        return {
            "loss": network.own_loss(images, [(r[:, CLASS].long(), r[:, CORNERS]) for r in rows])
        }

    def maps(self, network: Any, batch: Batch) -> tuple[Tensor, ...]:
        return tuple(network(self.inputs(batch)["image"]))

    def embeddings(self, network: Any, table: Table) -> Array:
        found = (network.run(self.inputs(batch)["image"]) for batch in self.batches(table))
        return torch.cat([each.last_hidden_state.mean(1) for each in found]).cpu().numpy()
