"""Held-out PSNR against seconds, for the default settings with each renderer."""

import dataclasses
import math
import time
from collections.abc import Iterator

import numpy as np
import torch

from trainmake.bench.dense import DenseAutoencoder
from trainmake.bench.timing import Line, Options
from trainmake.bench.workspace import (
    Workspace,
    wait_for,
)
from trainmake.recipes.plots import plot
from trainmake.train.loop import Trainer

_SIZE, _PACKETS, _POINTS = 96, 256, 24


class Curve:
    """The clock stops for validation."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.seconds, self.psnr = trainer, [0.0], [self._validate(trainer)]
        steps = trainer.assignment.phase.steps
        self.stops = sorted({math.ceil(steps * (n / _POINTS) ** 2) for n in range(1, _POINTS + 1)})

    @staticmethod
    @torch.no_grad()
    def _validate(trainer: Trainer) -> float:
        psnr = trainer.task.validate(trainer.network.eval(), trainer.assignment.phase)["psnr"]
        trainer.network.train()
        return psnr

    def extend(self) -> None:
        trainer, stop, start = self.trainer, self.stops.pop(0), time.perf_counter()
        for number in range(trainer.state.step, stop):
            terms = trainer.stepper(number, trainer.batches[number])
        wait_for(terms["loss"])
        trainer.state.step = stop
        self.seconds.append(self.seconds[-1] + time.perf_counter() - start)
        self.psnr.append(self._validate(trainer))


def _trainer(options: Options, precision: str) -> Trainer:
    photos = {"kind": "images", "path": options.images and str(options.images)}
    model = {"recipe": "splat", "data": "photos", "image_size": _SIZE, "packets": _PACKETS}
    space = Workspace(precision=precision, datasets={"photos": photos}, models={"splat": model})
    return space.trainer("splat")


def _plot(curves: dict[str, Curve], options: Options) -> None:
    with plot(options.out / "quality.png", 6.4, 3.6) as axes:
        for name, curve in curves.items():
            precision, steps = curve.trainer.task.hardware.precision, curve.trainer.state.step
            label = f"{name}, {precision}: {steps} steps"
            axes.plot(curve.seconds, curve.psnr, marker=".", label=label)
        data = "" if options.images else ", demo data"
        axes.set(xlabel="seconds of training", ylabel="held-out PSNR (dB)")
        axes.set_title(f"Default settings at {_SIZE} px and {_PACKETS} packets{data}")
        axes.legend(loc="lower right")


def measure(options: Options) -> Iterator[Line]:
    """The dense side gets `rounds` times our time."""
    plain = _trainer(options, "fp32")
    assignment = dataclasses.replace(
        plain.assignment, network=lambda _: DenseAutoencoder(_SIZE, _PACKETS)
    )
    ours, dense = (
        Curve(_trainer(options, options.precision)),
        Curve(Trainer(plain.task, assignment)),
    )
    while ours.stops:
        ours.extend()
        while dense.stops and dense.seconds[-1] < options.rounds * ours.seconds[-1]:
            dense.extend()
    _plot({"trainmake": ours, "dense renderer": dense}, options)
    seconds = ours.seconds[-1]
    yield Line(
        "held-out PSNR of the default splat run", [ours.psnr[-1]], "dB", f"after {seconds:.0f} s"
    )
    yield Line(
        "the dense renderer's, in the same time",
        [float(np.interp(seconds, dense.seconds, dense.psnr))],
        "dB",
        f"{dense.psnr[-1]:.1f} dB after {dense.seconds[-1]:.0f} s",
    )
