"""The processes that train one model together, and what they tell each other.

The first one leads: it alone holds the locks and writes files. The others only take steps.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn

from trainmake.compute import signals
from trainmake.errors import Abandoned

_PATIENCE = timedelta(days=7)
"""The others wait while the leader validates, or waits for a lock. One that dies is noticed at once."""
_LOST = re.compile("Connection (closed|reset) by peer|Broken pipe")


@dataclass
class Team:
    rank: int = 0
    size: int = 1
    _tensors: Any = None
    """NCCL's group, on CUDA. The default one is gloo's, so that asking it makes no card wait."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def _highest(self, *values: int) -> list[int]:
        if self.size == 1:
            return list(values)
        distributed.all_reduce(shared := torch.tensor(values), distributed.ReduceOp.MAX)
        return shared.tolist()

    def announce(self, phase: int) -> None:
        """The leader's call to train that phase, from its newest checkpoint."""
        self._highest(phase)

    def announcements(self) -> Iterator[int]:
        """For the others: each phase that is announced, until the leader's job ends."""
        while (phase := self._highest(-1)[0]) >= 0:
            yield phase

    def goes_on(self, *, done: bool = False) -> bool:
        """Whether all take another step. None does once one of them is done, or has had a signal."""
        stop, number = self._highest(done, signals.received() or 0)
        if number:
            signals.receive(number)
        return not (stop or number)

    def together(self, module: nn.Module, device: torch.device) -> nn.Module:
        """The module with the leader's weights. Its backward pass averages everyone's gradients."""
        if self.size == 1:
            return module
        if device.type == "cuda" and self._tensors is None:
            self._tensors = distributed.new_group(backend="nccl")
        # Looking for unused parameters also keeps the gradients' buckets from being laid out again
        # after the first step, which would sum them in another order than a resumed run does.
        return nn.parallel.DistributedDataParallel(
            module,
            process_group=self._tensors,
            find_unused_parameters=True,
            gradient_as_bucket_view=True,
        )

    def summed(self, scalars: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if self.size == 1:
            return dict(scalars)
        distributed.all_reduce(values := torch.stack(list(scalars.values())), group=self._tensors)
        return dict(zip(scalars, values.unbind(), strict=True))


@contextlib.contextmanager
def joined() -> Iterator[Team]:
    """The team that torchrun has started."""
    try:
        distributed.init_process_group("gloo", timeout=_PATIENCE)
        team = Team(distributed.get_rank(), distributed.get_world_size())
        yield team
        if team.leads:
            team.announce(-1)
        distributed.destroy_process_group()
    except RuntimeError as fault:
        if _LOST.search(str(fault)) and "gloo" in str(fault):
            raise Abandoned from fault
        raise
