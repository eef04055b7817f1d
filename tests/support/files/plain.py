"""A recipe without BatchNorm or random draws. It notes each process's steps, and can fail."""

import os
import time
from pathlib import Path

import torch

from trainmake.recipes.base import Recipe, to_unit


class Plain(Recipe):
    def build(self, state):
        network = torch.nn.Sequential(
            torch.nn.Conv2d(3, 8, 3, padding=1), torch.nn.Tanh(), torch.nn.Conv2d(8, 3, 1)
        )
        network.unused = torch.nn.Parameter(torch.ones(2))
        return network

    def inputs(self, batch):
        return {"image": to_unit(batch["images"])}

    def optimizer(self, parameters, phase):
        return torch.optim.SGD(parameters)  # so that the weights show the gradients' size too

    def loss(self, network, batch, step):
        rank = os.environ.get("RANK", "0")
        with Path(f"steps-{rank}.txt").open("a") as file:
            print(step.number, os.getpid(), file=file)
        time.sleep(float(os.environ.get("EVERY_STEP_SECONDS", 0)))
        if rank == os.environ.get("FAILING_RANK"):
            raise ValueError("this process cannot go on")
        return {"loss": (self.predict(network, batch) - to_unit(batch["images"])).square().mean()}

    def validate(self, network, phase):
        batch = self.sample(self.held_out, 4)
        error = self.predict(network, batch) - to_unit(batch["images"])
        return {"loss": float(error.square().mean())}


class Sharing(Plain):
    """It has BatchNorm, whose statistics differ between processes, and notes the rows that it validates."""

    eval_batch = 2
    shares_validation = True

    def build(self, state):
        return torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3))

    def validate(self, network, phase):
        def errors(batch):
            with Path(f"validated-{os.environ.get('RANK')}.txt").open("a") as file:
                file.write("." * len(batch["images"]))
            return (
                (self.predict(network, batch) - to_unit(batch["images"])).square().mean((1, 2, 3))
            )

        return {"loss": float(torch.cat(list(self.over_batches(self.held_out, errors))).mean())}
