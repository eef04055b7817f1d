"""Arrays on disk that are read a few rows at a time, and tables that join them by id.

Rows are read with pread and not through a memory map. Mapped pages count against a job's
memory limit, and would add up to the whole file.
"""

import math
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from trainmake.errors import UserError
from trainmake.tables.index import key_of

Array = NDArray[Any]
NamedArrays = dict[str, Array]
"""Rows of several arrays by name, such as a network's inputs or its outputs."""
Positions = Sequence[int] | NDArray[np.integer[Any]]


def rows_of(arrays: NamedArrays, positions: Positions | slice) -> NamedArrays:
    return {name: values[positions] for name, values in arrays.items()}


def in_batches(arrays: NamedArrays, size: int = 8) -> list[NamedArrays]:
    starts = range(0, len(next(iter(arrays.values()))), size)
    return [rows_of(arrays, slice(start, start + size)) for start in starts]


def concatenated(parts: Sequence[NamedArrays]) -> NamedArrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Outcome:
    """One item's row in each array, or the reason why it has none."""

    values: Mapping[str, Array] = field(default_factory=dict)
    reason: str | None = None
    notes: tuple[str, ...] = ()


Spot = tuple[int, Path, int, int]
"""A row's place among those asked for, its file, that file's open descriptor, and the row's offset."""


class StoredRows(ABC):
    """An array whose rows are on the disk."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize

    @abstractmethod
    def _spots(self, rows: Array) -> Iterator[Spot]:
        """Yield where each of the rows is, in any order."""

    def __getitem__(self, rows: Positions) -> Array:
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        flat = values.reshape(len(rows), math.prod(self.shape[1:]))
        for place, path, descriptor, start in self._spots(np.asarray(rows, np.int64)):
            if os.preadv(descriptor, [flat[place].data], start) != self.row_bytes:
                raise UserError(f"{path} ends before row {rows[place]}.")
        return values

    def expect(self, rows: Positions) -> None:
        """Have the kernel start reading rows that the next step will need."""
        if hasattr(os, "posix_fadvise"):
            for *_, descriptor, start in self._spots(np.asarray(rows, np.int64)):
                os.posix_fadvise(descriptor, start, self.row_bytes, os.POSIX_FADV_WILLNEED)


class RowFile(StoredRows):
    def __init__(self, path: Path, shape: Sequence[int], dtype: DTypeLike, offset: int = 0) -> None:
        super().__init__(shape, dtype)
        self.path, self._offset = path, offset
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    @classmethod
    def npy(cls, path: Path) -> "RowFile":
        header = np.load(path, mmap_mode="r")
        return cls(path, header.shape, header.dtype, path.stat().st_size - header.nbytes)

    def _spots(self, rows: Array) -> Iterator[Spot]:
        starts = enumerate((self._offset + rows * self.row_bytes).tolist())
        return ((place, self.path, self._descriptor, start) for place, start in starts)


class Rows(Protocol):
    """Anything that gives an array's rows on request."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True)
class Column:
    array: Rows
    rows: NDArray[np.int64]
    """For each of the table's rows, its row in `array`."""

    @classmethod
    def whole(cls, array: Rows) -> "Column":
        return cls(array, np.arange(array.shape[0]))


@dataclass(frozen=True)
class Table:
    """One split's rows. `records` has each one's `id`, `split` and any `label`."""

    records: list[dict[str, Any]]
    columns: dict[str, Column]
    hashes: Array | None = None
    """(N,K): each row's hash in each of the K caches that were joined, or None if the rows are a sequence."""

    def __len__(self) -> int:
        return len(self.records)

    @property
    def bytes(self) -> int:
        return len(self) * sum(
            math.prod(c.array.shape[1:]) * c.array.dtype.itemsize for c in self.columns.values()
        )

    def take(self, positions: Positions) -> dict[str, Array]:
        return {name: column.array[column.rows[positions]] for name, column in self.columns.items()}

    def column(self, name: str) -> Array:
        """Every row of one column."""
        return self.columns[name].array[self.columns[name].rows]

    def expect(self, positions: Positions) -> None:
        for column in self.columns.values():
            if isinstance(column.array, StoredRows):
                column.array.expect(column.rows[positions])

    def subset(self, positions: Sequence[int]) -> "Table":
        chosen = np.asarray(positions, np.int64)
        columns = {
            name: Column(column.array, column.rows[chosen]) for name, column in self.columns.items()
        }
        hashes = None if self.hashes is None else self.hashes[chosen]
        return Table([self.records[position] for position in positions], columns, hashes)

    def where(self, is_kept: Callable[[dict[str, Any]], bool]) -> "Table":
        return self.subset([place for place, record in enumerate(self.records) if is_kept(record)])

    def split(self, name: str) -> "Table":
        return self.where(lambda record: record["split"] == name)

    def only(self, *names: str) -> "Table":
        return Table(self.records, {name: self.columns[name] for name in names}, self.hashes)

    def add(self, **arrays: Rows) -> "Table":
        added = {name: Column.whole(array) for name, array in arrays.items()}
        return Table(self.records, self.columns | added, self.hashes)

    def join(self, other: "Table") -> "Table":
        """The rows whose split and id are in both tables, in this one's order."""
        theirs = {key_of(record): n for n, record in enumerate(other.records)}
        places = [theirs.get(key_of(record)) for record in self.records]
        left = self.subset([number for number, place in enumerate(places) if place is not None])
        right = other.subset([place for place in places if place is not None])
        hashes = left.hashes
        if hashes is not None and right.hashes is not None:
            hashes = np.hstack([hashes, right.hashes])
        return Table(left.records, left.columns | right.columns, hashes)

    def in_content_order(self, tie_breaker: Callable[[dict[str, Any]], str]) -> "Table":
        """Sort the rows by their hashes, so that files' names cannot change what a model learns.

        `tie_breaker` orders the records of copies, which may have different targets.
        """
        if self.hashes is None:
            return self
        _, kinds, counts = np.unique(self.hashes[:, 0], return_inverse=True, return_counts=True)
        copies = np.flatnonzero(counts[kinds] > 1)
        ties = np.zeros(len(self), np.int64)
        ties[copies] = np.unique(
            [tie_breaker(self.records[n]) for n in copies], return_inverse=True
        )[1]
        return self.subset(np.lexsort([ties, *self.hashes.T]).tolist())

    def in_dataset_order(self) -> "Table":
        """Sort the rows as their cache lists them, for a table or an array that people read."""
        return self.subset(np.argsort(next(iter(self.columns.values())).rows).tolist())
