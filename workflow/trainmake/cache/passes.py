"""Forward passes in which a row's value does not depend on the rows beside it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from trainmake.tables.rows import Array

A = TypeVar("A")
B = TypeVar("B")


def in_batches(positions: Sequence[int], size: int) -> Iterator[list[int]]:
    return (list(positions[start : start + size]) for start in range(0, len(positions), size))


def independently(
    function: Callable[[list[A]], Iterable[B]], rows: list[A], batch: int, device: str
) -> list[B]:
    """Apply `function` to up to `batch` rows, so that no row's result depends on the other rows.

    A CPU rounds the last elements of a tensor differently from the rest, so on a CPU each row gets
    its own pass. A GPU chooses its kernels by shape, so on a GPU every pass is padded to `batch`.
    """
    if device == "cpu":
        return [found for row in rows for found in function([row])]
    return padded(function, rows, batch)


def padded(function: Callable[[list[A]], Iterable[B]], rows: list[A], batch: int) -> list[B]:
    return list(function(rows + rows[:1] * (batch - len(rows))))[: len(rows)]


def ignores_places(function: Callable[[list[A]], Iterable[Array]], rows: list[A]) -> bool:
    """Whether each of a full batch's rows has the same bytes in the next place.

    On one thread that is usual, but it depends on the network's shapes and on the processor's kernels.
    """
    found, moved = (list(function(each)) for each in (rows, rows[1:] + rows[:1]))
    return all(map(np.array_equal, found[1:] + found[:1], moved))
