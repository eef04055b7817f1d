"""A user's recipe for the toy task in toys/firstclass.py."""

from torch import nn

from trainmake.recipes.base import PhotoRecipe


class Network(nn.Linear):
    def forward(self, image):
        colour = image.mean((2, 3))
        return super().forward(4 * colour - 1).sigmoid(), colour.mean(1, keepdim=True)


class Spotter(PhotoRecipe):
    def build(self, state):
        return Network(3, 1)

    def loss(self, network, batch, step):
        chance, _ = network(self.view(batch, step.phase))
        return {"loss": (chance[:, 0] - (batch["label"] == 0).float()).square().mean()}
