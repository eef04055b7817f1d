"""What the trainer asks of a recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor, nn, optim

from trainmake.compute.hardware import Hardware
from trainmake.data.rows import Array, Table

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Step:
    number: int
    """From 0, inside its phase."""
    phase: Any
    """That phase's settings."""


class Task(Protocol):
    hardware: Hardware
    metric: str
    higher_is_better: bool

    def training_rows(self, phase: Any) -> Table: ...

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: Any) -> optim.Optimizer: ...

    def loss(self, network: Any, batch: Batch, step: Step) -> dict[str, Tensor]: ...

    def compiles_faster_on_cpu(self, phase: Any) -> bool: ...

    def validate(self, network: Any, phase: Any) -> dict[str, float]: ...

    def previews(self, network: Any, phase: Any) -> dict[str, Array]: ...
