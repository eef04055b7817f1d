"""Batches as a function of (seed, step), from wherever the data fits."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import psutil
import torch

from trainmake.data.rows import Array, Table
from trainmake.train.task import Batch

Residence = Literal["device", "pinned", "disk"]
_SPARE_BYTES = 3 * 10**9


def choose_residence(needed: int, free_on_card: int, free_memory: int) -> Residence:
    if needed + _SPARE_BYTES <= free_on_card:
        return "device"
    return "pinned" if needed + _SPARE_BYTES <= free_memory // 2 else "disk"


def _free_memory() -> int:
    """A cluster job has its cgroup's share, not the machine's."""
    limits = [int(psutil.virtual_memory().available)]
    with contextlib.suppress(OSError):
        group = Path(
            "/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().rpartition(":")[2].strip()
        )
        for path in (folder / "memory.max" for folder in (group, *group.parents)):
            if path.exists() and (limit := path.read_text().strip()).isdigit():
                limits.append(int(limit))
    return min(limits)


def to_batch(arrays: Mapping[str, Array], device: torch.device) -> Batch:
    return {name: _send(torch.from_numpy(values), device) for name, values in arrays.items()}


def _send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    # From pinned memory the copy does not make the host wait.
    return (
        values.pin_memory().to(device, non_blocking=True)
        if device.type == "cuda"
        else values.to(device)
    )


def in_order(table: Table, size: int, device: torch.device) -> Iterator[Batch]:
    for start in range(0, len(table), size):
        yield to_batch(table.take(np.arange(start, min(start + size, len(table)))), device)


class Batches:
    """Shuffled epochs, without each one's last partial batch."""

    def __init__(
        self,
        table: Table,
        size: int,
        seed: list[int],
        device: torch.device,
        residence: Residence | None = None,
    ) -> None:
        self._table, self._size, self._seed, self._device = (
            table,
            min(size, len(table)),
            seed,
            device,
        )
        self._order = functools.lru_cache(2)(self._shuffled)
        if residence is None and device.type == "cuda":
            residence = choose_residence(
                table.bytes, torch.cuda.mem_get_info(device)[0], _free_memory()
            )
        self.residence = residence or "disk"
        self._held = {} if self.residence == "disk" else self._hold()

    def _hold(self) -> Batch:
        held: Batch = {}
        place = self._device if self.residence == "device" else torch.device("cpu")
        size = max((64 << 20) * len(self._table) // self._table.bytes, 1)
        for number, part in enumerate(in_order(self._table, size, torch.device("cpu"))):
            for name, values in part.items():
                if name not in held:
                    pin = self.residence == "pinned" and self._device.type == "cuda"
                    held[name] = torch.empty(
                        (len(self._table), *values.shape[1:]),
                        dtype=values.dtype,
                        device=place,
                        pin_memory=pin,
                    )
                held[name][number * size : number * size + len(values)] = values
        return held

    def _shuffled(self, epoch: int) -> Array:
        return np.random.default_rng([*self._seed, epoch]).permutation(len(self._table))

    def positions(self, step: int) -> Array:
        epoch, number = divmod(step, len(self._table) // self._size)
        return self._order(epoch)[number * self._size : (number + 1) * self._size]

    def __getitem__(self, step: int) -> Batch:
        positions = self.positions(step)
        if self.residence == "disk":
            self._table.expect(self.positions(step + 1))
            return to_batch(self._table.take(positions), self._device)
        if self.residence == "device":
            rows = _send(torch.from_numpy(positions), self._device)
            return {name: values[rows] for name, values in self._held.items()}
        return {
            name: _send(values[torch.from_numpy(positions)], self._device)
            for name, values in self._held.items()
        }
