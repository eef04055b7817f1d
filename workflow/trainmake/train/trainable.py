"""What the trainer asks of a recipe."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from torch import Tensor, nn, optim
from typing_extensions import TypeVar

from trainmake.compute.hardware import Hardware
from trainmake.compute.team import Team
from trainmake.config.models import Phase
from trainmake.tables.rows import Array, Table

Batch = dict[str, Tensor]
PhaseT = TypeVar("PhaseT", bound=Phase, default=Phase)


@dataclass(frozen=True)
class Step(Generic[PhaseT]):
    number: int
    """The step's number within its phase, from 0."""
    phase: PhaseT


class Trainable(Protocol):
    hardware: Hardware
    metric: str
    higher_is_better: bool
    shares_validation: bool

    def choices(self, network: nn.Module, phase: Phase) -> dict[str, Any]: ...

    def training_rows(self, phase: Phase) -> Table: ...

    def rate_scales(self, network: nn.Module, phase: Phase) -> Mapping[nn.Parameter, float]: ...

    def optimizer(self, parameters: Iterable[nn.Parameter], phase: Phase) -> optim.Optimizer: ...

    def averaged_share(self, phase: Phase) -> float: ...

    def loss(self, network: nn.Module, batch: Batch, step: Step) -> dict[str, Tensor]: ...

    def compiles_faster_on_cpu(self, phase: Phase) -> bool: ...

    def shared_among(self, team: Team) -> AbstractContextManager[None]: ...

    def validate(self, network: nn.Module, phase: Phase) -> dict[str, float]: ...

    def previews(self, network: nn.Module, phase: Phase) -> dict[str, Array]: ...
