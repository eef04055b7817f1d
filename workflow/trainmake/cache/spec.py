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
    """The outcomes of those batches' items, in order. It is called only if there is work."""
    batch: int = 1
    """Items that are always computed together, since their values may depend on each other."""
    block_items: int = 256
    """About how many items a kill may cost."""
    family: str | None = None
    """Caches of one family give the same rows for the same content, so one can reuse another's."""
    content: Callable[[int], str] = str
    """What an item's row is computed from, by which an older cache's row is found."""
    confirm: Callable[[], None] = lambda: None
    """Called before each block is saved. It raises if what the rows were read from has changed."""
    cautions: Mapping[str, str] = field(default_factory=dict)
    """The notes on a row that deserve a warning, each with the words that follow their count."""
    max_skipped: float = 1.0
    population: int = 0
    """What `max_skipped` is a share of, where these items are only one split of it."""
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

    def batches(self, block: range) -> list[range]:
        return _cut(block, self.batch)

    def keys(self, number: int) -> list[str]:
        """A name for each row of a block, from its batch's content and its place in the batch."""
        names = []
        for batch in self.batches(self.blocks[number]):
            content = ascii([self.family, *map(self.content, batch)])
            names += [bytes_hash(f"{content}{place}".encode())[:24] for place in range(len(batch))]
        return names


def _cut(items: range, size: int) -> list[range]:
    return [items[start : start + size] for start in range(0, len(items), size)]
