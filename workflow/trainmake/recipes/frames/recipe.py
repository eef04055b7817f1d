from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainmake.drawing import sheets
from trainmake.export.deployable import named_outputs
from trainmake.export.judging import Quality
from trainmake.recipes.base import Batch, Recipe, Step, to_pixels, to_unit
from trainmake.recipes.frames.network import FrameNet
from trainmake.recipes.frames.settings import FramesPhase, FramesSettings
from trainmake.tables.rows import Array, Column, Table
from trainmake.tasks.generation.task import Generation
from trainmake.train.weights import State


def edges(images: Tensor) -> Tensor:
    """Return the (B,H,W) magnitude of the 3×3 Sobel gradient of the channel mean, zero padded."""
    grey = F.pad(images.mean(1), (1, 1, 1, 1))
    across, down = grey[:, :, 2:] - grey[:, :, :-2], grey[:, 2:] - grey[:, :-2]
    gx = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    gy = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return torch.sqrt(gx * gx + gy * gy + 1e-6)


def psnr(drawn: Tensor, frame: Tensor) -> Tensor:
    return -10 * torch.log10((drawn.clamp(0, 1) - frame).square().mean((1, 2, 3)).clamp_min(1e-10))


def bicubic(hint: Tensor, state: Tensor) -> Tensor:
    return F.interpolate(hint, scale_factor=2, mode="bicubic")


def scaled(batch: Batch, phase: FramesPhase | None) -> tuple[Tensor, Tensor]:
    """Return the batch's hints and frames in [0,1], reduced by the phase's `downscale`."""
    hint, frame = to_unit(batch["hint"]), to_unit(batch["frame"])
    side = phase.downscale if phase else None
    if side is None or side == 1:
        return hint, frame
    hint, frame = F.avg_pool2d(hint, side), F.avg_pool2d(frame, side)
    return hint, frame[:, :, : 2 * hint.shape[2], : 2 * hint.shape[3]]


class FrameGenerator(Recipe[FramesSettings, FramesPhase]):
    metric, higher_is_better = Generation.metric, Generation.higher_is_better
    output = "frame"
    input_columns = ("hint", "state")
    eval_batch = 4
    shares_validation = True

    def build(self, state: State | None) -> nn.Module:
        train = self.table("train").only("state")
        states = torch.from_numpy(train.take(np.arange(len(train)))["state"])
        return FrameNet(states, self.settings.width, self.settings.blocks).to(
            memory_format=self.hardware.layout
        )

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"hint": to_unit(batch["hint"]), "state": batch["state"]}

    def _draw(
        self, draw: Callable[[Tensor, Tensor], Tensor], batch: Batch, phase: FramesPhase | None
    ) -> tuple[Tensor, Tensor]:
        hint, frame = scaled(batch, phase)
        with self.hardware.autocast():
            found = draw(hint, batch["state"])
        return named_outputs(found, ["frame"])["frame"].float(), frame

    def loss(self, network: nn.Module, batch: Batch, step: Step[FramesPhase]) -> dict[str, Tensor]:
        drawn, frame = self._draw(network, batch, step.phase)
        pixels, edge = F.l1_loss(drawn, frame), F.l1_loss(edges(drawn), edges(frame))
        return {"loss": pixels + step.phase.edge_weight * edge, "l1": pixels, "edges": edge}

    def _psnr(
        self, draw: Callable[[Tensor, Tensor], Tensor], table: Table, phase: FramesPhase | None
    ) -> float:
        scores = self.over_batches(table, lambda batch: psnr(*self._draw(draw, batch, phase)).cpu())
        return float(torch.cat(list(scores)).mean())

    def validate(self, network: nn.Module, phase: FramesPhase | None) -> dict[str, float]:
        return {
            "psnr": self._psnr(network, self.held_out, phase),
            "bicubic_psnr": self._psnr(bicubic, self.held_out, phase),
        }

    def previews(self, network: nn.Module, phase: FramesPhase | None) -> dict[str, Array]:
        batch = self.sample(
            self.held_out, max(min(1000 // self.layout["arrays"]["frame"]["shape"][1], 12), 2)
        )
        drawn, frame = self._draw(network, batch, phase)
        rows = (self._draw(bicubic, batch, phase)[0], drawn, frame)
        return {"frames": sheets.compare(*map(to_pixels, rows), columns=12)}

    def report(self, network: nn.Module, folder: Path) -> dict[str, Any]:
        summary, table = super().report(network, folder), self.held_out
        states = table.columns["state"]
        mixed = Column(states.array, np.random.default_rng(0).permutation(states.rows))
        shuffled = Table(table.records, table.columns | {"state": mixed})
        baseline = {"name": "bicubic enlargement", "val_psnr": summary.pop("val_bicubic_psnr")}
        return summary | {
            "baseline": baseline,
            "val_psnr_shuffled_states": self._psnr(network, shuffled, None),
        }

    def preprocessing(self) -> dict[str, Any]:
        return {"kind": "hint", "layout": "NCHW, RGB, [0,1]"}

    def quality(self) -> Quality:
        inputs = self.arrays(self.held_out, 64)
        frames = to_unit(self.sample(self.held_out.only("frame"), len(inputs["hint"]))["frame"])
        return Generation.quality(frames.numpy(), inputs)
