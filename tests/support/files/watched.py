"""A recipe that notes each step, and misbehaves as the environment tells it to."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import torch

from trainmake.recipes.base import Recipe, to_unit


def allotted_mb():
    asked = ["squeue", "--noheader", "--format=%m", "--job", os.environ["SLURM_JOB_ID"]]
    return int(subprocess.check_output(asked, text=True).strip().removesuffix("M"))


class Shifty(torch.nn.Module):
    def forward(self, values):
        return (
            values + 0.01
            if os.environ.get("WRONG_EXPORT") and torch.onnx.is_in_onnx_export()
            else values
        )


class Watched(Recipe):
    from_the_start = False

    def build(self, state):
        return torch.nn.Sequential(
            torch.nn.Conv2d(3, 3, 3, padding=1), torch.nn.Dropout(0.1), Shifty()
        )

    def inputs(self, batch):
        return {"image": to_unit(batch["images"])}

    def loss(self, network, batch, step):
        with Path("steps.txt").open("a") as file:
            file.write(f"{step.number}\n")
        self.from_the_start |= step.number == 0
        if self.from_the_start:
            time.sleep(float(os.environ.get("STEP_SECONDS", 0)))
        time.sleep(float(os.environ.get("EVERY_STEP_SECONDS", 0)))
        if (
            step.number == 0
            and "NEEDS_MB" in os.environ
            and allotted_mb() < int(os.environ["NEEDS_MB"])
        ):
            os.kill(os.getpid(), signal.SIGKILL)
        loss = (self.predict(network, batch) - to_unit(batch["images"])).square().mean()
        return {
            "loss": loss * float("nan") if str(step.number) == os.environ.get("NAN_STEP") else loss
        }

    def validate(self, network, phase):
        batch = self.sample(self.held_out, 4)
        return {
            "loss": float((self.predict(network, batch) - to_unit(batch["images"])).square().mean())
        }


class Drawing(Watched):
    """It notes what NumPy's and Python's own generators give at each step."""

    def loss(self, network, batch, step):
        with Path("draws.txt").open("a") as file:
            print(np.random.random(), random.random(), file=file)
        return super().loss(network, batch, step)


class Losing(Watched):
    """A stop signal arrives inside code that loses its exception, as torch's native code can."""

    def build(self, state):
        if how := os.environ.get("LOSE_STOP"):
            try:
                signal.raise_signal(signal.SIGTERM)
            except BaseException:
                if how == "replaced":
                    raise ValueError("could not determine the shape") from None
        return super().build(state)
