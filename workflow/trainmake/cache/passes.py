"""Forward passes in which a row's value does not depend on the rows beside it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def regrouped(batches: Sequence[range], size: int) -> Iterator[list[int]]:
    """The batches' positions, `size` at a time."""
    positions = [position for batch in batches for position in batch]
    return (positions[start : start + size] for start in range(0, len(positions), size))


def independently(
    function: Callable[[list[A]], Iterable[B]], rows: list[A], batch: int, device: str
) -> list[B]:
    """The function's result for each of up to `batch` rows.

    A CPU rounds the last elements of a tensor in another way than the rest, so there each row has
    a pass of its own. A GPU chooses its kernels by shape, so there every pass is filled to `batch`.
    """
    if device == "cpu":
        return [found for row in rows for found in function([row])]
    return list(function(rows + rows[:1] * (batch - len(rows))))[: len(rows)]
