"""Users' recipes that take labels, features, a teacher and a file of their own."""

from pathlib import Path

import torch
from torch import nn

from trainmake.recipes.base import Recipe, to_unit


class FromPhotos(Recipe):
    metric = "accuracy"
    higher_is_better = True

    def build(self, state):
        return nn.Sequential(nn.Flatten(), nn.Linear(self.width(), len(self.layout["classes"])))

    def width(self):
        return next(iter(self.inputs(self.sample(self.held_out, 1)).values())).numel()

    def inputs(self, batch):
        return {"image": to_unit(batch["images"]) * self.settings.recipe_args.get("gain", 1)}

    def loss(self, network, batch, step):
        return {"loss": nn.functional.cross_entropy(self.predict(network, batch), batch["label"])}

    def validate(self, network, phase):
        batch = self.sample(self.table("val"), 100)
        right = self.predict(network, batch).argmax(1) == batch["label"]
        return {"accuracy": float(right.float().mean()), "rows": len(right)}


class FromFeatures(FromPhotos):
    def inputs(self, batch):
        return {"features": batch["pooled"].float()}

    def loss(self, network, batch, step):
        soft = batch["outputs"].softmax(1)
        return {"loss": nn.functional.cross_entropy(self.predict(network, batch), soft)}


class WithFile(FromPhotos):
    def loss(self, network, batch, step):
        weight = float(Path("weight.txt").read_text())
        if self.settings.recipe_args.get("meddle"):
            Path("weight.txt").write_text(str(weight + 1))
        return {"loss": torch.tensor(weight) * super().loss(network, batch, step)["loss"]}
