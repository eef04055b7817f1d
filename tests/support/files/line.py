"""A recipe for the toy dataset kind: a linear map that learns to leave a point where it is."""

import torch

from trainmake.recipes.base import Recipe


class Line(Recipe):
    def build(self, state):
        return torch.nn.Linear(2, 2)

    def inputs(self, batch):
        return {"point": batch["point"]}

    def loss(self, network, batch, step):
        return {"loss": (network(batch["point"]) - batch["point"]).square().mean()}

    def validate(self, network, phase):
        return {"loss": float(self.loss(network, self.sample(self.held_out, 8), None)["loss"])}
