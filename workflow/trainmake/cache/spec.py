"""What the row cache needs to know about the rows that it keeps."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trainmake.artifact.digest import bytes_hash
from trainmake.tables.rows import Outcome

_BLOCK_BYTES = 32 << 20


@dataclass(frozen=True, kw_only=True)
class RowSpec:
    title: str
    records: Sequence[Mapping[str, Any]]
    """Each item's `id`, `split` and any `label`, in row order."""
    arrays: Mapping[str, tuple[tuple[int, ...], str]]
    """Each array's row shape and dtype."""
    compute: Callable[[Sequence[range]], Iterator[Outcome]]
    """Yields an outcome for each item of the given batches, in order. Called only if rows are missing."""
    compute_alone: Callable[[Sequence[range]], Iterator[Outcome]] | None = None
    """The same on one thread. With it, `processes` processes share the blocks if there are many."""
    processes: int = 1
    packed: bool = False
    """Whether the finished cache stays in packs. Otherwise they are joined into `.npy` files."""
    recorded: Sequence[str] = ("id", "split", "label", "values", "boxes", "size", "group")
    """The keys of a record that rows.jsonl keeps."""
    batch: int = 1
    """How many items are always computed together, since their values may depend on each other."""
    block_items: int = 256
    """About how many items a block holds, and so how many a kill may lose."""
    family: str | None = None
    """Caches of one family give the same rows for the same content, so they can reuse each other's rows."""
    content: Callable[[int], str] = str
    """Identifies the input of the row at a position, so that the row can be found in an older cache."""
    confirm: Callable[[], None] = lambda: None
    """Called before each block is saved. Raises if the files that the rows come from have changed."""
    cautions: Mapping[str, str] = field(default_factory=dict)
    """The row notes that deserve a warning, each with the text that follows the count in the warning."""
    max_skipped: float = 1.0
    population: int = 0
    """The item count that `max_skipped` is a share of, if `records` is only one split of a dataset."""
    scratch_bytes: int = 0

    def row_bytes(self, array: str) -> int:
        shape, dtype = self.arrays[array]
        return math.prod(shape) * np.dtype(dtype).itemsize

    @cached_property
    def item_bytes(self) -> int:
        return sum(map(self.row_bytes, self.arrays))

    @cached_property
    def blocks(self) -> list[range]:
        items = min(self.block_items, _BLOCK_BYTES // self.item_bytes)
        return _cut(range(len(self.records)), max(items // self.batch, 1) * self.batch)

    def rows_in(self, data: bytes) -> Iterator[bytes]:
        return (
            data[start : start + self.item_bytes] for start in range(0, len(data), self.item_bytes)
        )

    def batches(self, block: range) -> list[range]:
        return _cut(block, self.batch)

    def keys(self, number: int) -> list[str]:
        """Return a key for each row of a block: a hash of its batch's content and its place in the batch."""
        names = []
        for batch in self.batches(self.blocks[number]):
            content = ascii([self.family, *map(self.content, batch)])
            names += [bytes_hash(f"{content}{place}".encode())[:24] for place in range(len(batch))]
        return names


def _cut(items: range, size: int) -> list[range]:
    return [items[start : start + size] for start in range(0, len(items), size)]
