"""What the gate asks of a recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from torch import nn

from trainmake.tables.rows import Array

Inputs = dict[str, Array]


@dataclass(frozen=True, kw_only=True)
class Quality:
    """How an int8 file is judged: by how far its score falls below the fp32 network's."""

    name: str
    inputs: Inputs
    score: Callable[[Array], float]
    photos: Sequence[Array] | None = None
    """For a file that takes photos: the (H,W,3) ones that those rows were made from."""
    chance: Callable[[Array, Array], float] | None = None
    """How often luck alone would make the second outputs score that far below the first."""
    higher_is_better: bool = True
    max_loss: float


@dataclass(frozen=True, kw_only=True)
class Deployable:
    module: nn.Module
    inputs: Inputs
    """Real rows of each float32 input, by its name in the file and in `forward`'s order."""
    output: str
    metadata: dict[str, Any] = field(default_factory=dict)
    """What a program needs to use the file. `preprocessing` tells `trainmake predict` how."""
    batches: Sequence[int] = (1, 3)
    dynamic_batch: bool = True
    """Without it the gate runs the first real row alone, since such a network is slow."""
    tolerance: float = 1e-4
    """The largest difference allowed, as a share of the largest output where that is above 1."""
    opencv: bool | Literal["if it can"] = False
    """Whether `cv2.dnn` must run the ONNX too."""
    resize: nn.Module | None = None
    """A module from a uint8 (1,H,W,3) `photo` to the one input. The file then starts with it."""
    random: Callable[[np.random.Generator, int], Inputs] | None = None
    """That many random rows. By default they are uniform over the real rows' range."""
    calibration: Callable[[], Inputs] | None = None
    """Training rows that set int8's ranges. Without them only linear layers are quantised."""
    quality: Callable[[], Quality | None] | None = None
    """By default, the cosine similarity to the fp32 outputs, which may fall by 0.01."""
    lowered: Callable[[Literal["onnx", "pte"]], nn.Module] | None = None
    """The module to write, where a format needs another form of it."""

    def written(self, kind: Literal["onnx", "pte"]) -> nn.Module:
        return (self.lowered(kind) if self.lowered else self.module).eval()

    def real_rows(self, count: int) -> Inputs:
        return {
            name: np.ascontiguousarray(rows[np.arange(count) % len(rows)])
            for name, rows in self.inputs.items()
        }

    def random_rows(self, count: int) -> Inputs:
        random = np.random.default_rng(count)
        if self.random:
            return self.random(random, count)
        return {
            name: random.uniform(rows.min(), rows.max(), (count, *rows.shape[1:])).astype(
                np.float32
            )
            for name, rows in self.inputs.items()
        }


def in_batches(rows: Inputs) -> list[Inputs]:
    starts = range(0, len(next(iter(rows.values()))), 8)
    return [{name: values[start : start + 8] for name, values in rows.items()} for start in starts]
