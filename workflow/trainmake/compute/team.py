"""The processes that train one model together, and what they tell each other.

The first process is the leader: it alone holds locks and writes files. The others take steps and validate.
"""

import contextlib
import errno
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from trainmake.compute import signals
from trainmake.errors import Abandoned

A = TypeVar("A")
B = TypeVar("B")
_PATIENCE = timedelta(days=7)
"""Long, since the others wait while the leader saves or awaits a lock. A death is noticed at once."""
_PLACES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_LOST = re.compile("Connection (closed|reset) by peer|Broken pipe")


@dataclass
class Team:
    rank: int = 0
    size: int = 1
    rank_here: int = 0
    size_here: int = 1
    """The same two among the processes on this machine."""
    _tensors: Any = None
    """The NCCL group for tensors on CUDA. Control messages use gloo, so that they never stall a GPU."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def _highest(self, *values: int) -> list[int]:
        if self.size == 1:
            return list(values)
        shared = torch.tensor(values)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.tolist()

    def announce(self, phase: int) -> None:
        """As the leader, tell the other processes to train `phase` from its newest checkpoint."""
        self._highest(phase)

    def announcements(self) -> Iterator[int]:
        """In a process other than the leader, yield each announced phase until the leader's job ends."""
        while (phase := self._highest(-1)[0]) >= 0:
            yield phase

    def require_same(self, step: int) -> None:
        """Raise unless every process has loaded the checkpoint of one step. A retry may well succeed."""
        if self._highest(step, -step) != [step, -step]:
            raise OSError(errno.ESTALE, "the nodes do not yet see the same checkpoints")

    def goes_on(self, *, done: bool = False) -> bool:
        """Whether the team takes another step. All stop once any process is done or has had a signal."""
        stop, number = self._highest(done, signals.received() or 0)
        if number:
            signals.receive(number)
        return not (stop or number)

    def wrap_ddp(self, module: nn.Module, device: torch.device) -> nn.Module:
        """Wrap `module` so that it has the leader's weights and averages gradients over the team."""
        if self.size == 1:
            return module
        if device.type == "cuda" and self._tensors is None:
            self._tensors = distributed.new_group(backend="nccl")
        # `find_unused_parameters` also stops DDP from rebuilding its gradient buckets after the
        # first step, which would sum gradients in a different order from a resumed run.
        return nn.parallel.DistributedDataParallel(
            module,
            process_group=self._tensors,
            find_unused_parameters=True,
            gradient_as_bucket_view=True,
        )

    def adopt_buffers(self, module: nn.Module) -> None:
        """Give every process the leader's buffers, such as BatchNorm's statistics, as the next step would."""
        for buffer in module.buffers() if self.size > 1 else ():
            whole = buffer.contiguous()
            distributed.broadcast(whole, 0, group=self._tensors)
            if not buffer.is_contiguous() and not torch.equal(buffer, whole):
                buffer.copy_(whole)

    def mapped(self, function: Callable[[A], B], values: Sequence[A]) -> Iterator[B]:
        """Yield `function` of each value, in order. The processes take turns, and each gets every result."""
        if self.size == 1:
            yield from map(function, values)
            return
        for start in range(0, len(values), self.size):
            some = values[start : start + self.size]
            results: list[Any] = [None] * self.size
            distributed.all_gather_object(results, [*map(function, some[self.rank :][:1])])
            yield from itertools.chain.from_iterable(results)

    def summed(self, scalars: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if self.size == 1:
            return dict(scalars)
        values = torch.stack(list(scalars.values()))
        distributed.all_reduce(values, group=self._tensors)
        return dict(zip(scalars, values.unbind(), strict=True))


@contextlib.contextmanager
def joined() -> Iterator[Team]:
    """Join the process group that torchrun has started, and yield the team."""
    try:
        distributed.init_process_group("gloo", timeout=_PATIENCE)
        team = Team(*(int(os.environ[name]) for name in _PLACES))
        yield team
        if team.leads:
            team.announce(-1)
        distributed.destroy_process_group()
    except RuntimeError as fault:
        if _LOST.search(str(fault)) and "gloo" in str(fault):
            raise Abandoned from fault
        raise
