"""Batches as a function of (seed, step), with rows kept on the device, in host memory or on disk."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from trainmake.tables.rows import Array, Table
from trainmake.train.trainable import Batch

Residence = Literal["device", "host", "disk"]
_RESERVE = 10**9


def choose_residence(needed: int, spare_on_card: int, free_memory: int) -> Residence:
    if needed + _RESERVE <= spare_on_card:
        return "device"
    return "host" if needed + _RESERVE <= free_memory // 2 else "disk"


@dataclass(frozen=True)
class Division:
    """How a batch is cut into pieces: first among processes, then into gradient accumulation passes."""

    rows: int
    rank: int = 0
    processes: int = 1
    passes: int = 1

    @property
    def pieces(self) -> int:
        return self.processes * self.passes

    @property
    def mine(self) -> range:
        """The numbers of this process's pieces."""
        return range(self.rank * self.passes, (self.rank + 1) * self.passes)

    def start(self, piece: int) -> int:
        """Return the position of a piece's first row in the whole batch."""
        return piece * self.rows // self.pieces


def to_batch(arrays: Mapping[str, Array], device: torch.device) -> Batch:
    return {name: _send(torch.from_numpy(values), device) for name, values in arrays.items()}


def _send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    # From pinned memory the copy does not make the host wait.
    if device.type == "cuda" and values.is_cpu:
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def batch_at(table: Table, start: int, size: int, device: torch.device) -> Batch:
    return to_batch(table.take(np.arange(start, min(start + size, len(table)))), device)


def in_order(table: Table, size: int, device: torch.device) -> Iterator[Batch]:
    return (batch_at(table, start, size, device) for start in range(0, len(table), size))


class Batches:
    """This process's rows of each batch, from shuffled epochs without their last partial batch."""

    def __init__(
        self, table: Table, division: Division, seed: list[int], device: torch.device
    ) -> None:
        self.table = table
        self.division = division
        self._seed = seed
        self._device = device
        self._order = functools.lru_cache(2)(self._shuffled)
        self.keep("disk")

    def keep(self, residence: Residence) -> None:
        """Cache each row in `residence` when it is first read, so that no step waits for the whole table."""
        self.residence = residence
        self._place = self._device if residence == "device" else torch.device("cpu")
        self._is_kept = np.zeros(len(self.table), bool)
        self._kept: Batch = {}
        for name, row in () if residence == "disk" else self.table.take([0]).items():
            shape = (len(self.table), *row.shape[1:])
            self._kept[name] = torch.from_numpy(row).new_empty(shape, device=self._place)

    def _shuffled(self, epoch: int) -> Array:
        return np.random.default_rng([*self._seed, epoch]).permutation(len(self.table))

    def positions(self, step: int) -> Array:
        division = self.division
        epoch, number = divmod(step, len(self.table) // division.rows)
        batch = self._order(epoch)[number * division.rows :]
        return batch[division.start(division.mine.start) : division.start(division.mine.stop)]

    def __getitem__(self, step: int) -> Batch:
        positions, coming = self.positions(step), self.positions(step + 1)
        self.table.expect(coming[~self._is_kept[coming]])
        if self.residence == "disk":
            return to_batch(self.table.take(positions), self._device)
        new = positions[~self._is_kept[positions]]
        if len(new):
            rows = _send(torch.from_numpy(new), self._place)
            for name, values in to_batch(self.table.take(new), self._place).items():
                self._kept[name][rows] = values
            self._is_kept[new] = True
        rows = _send(torch.from_numpy(positions), self._place)
        return {name: _send(values[rows], self._device) for name, values in self._kept.items()}
