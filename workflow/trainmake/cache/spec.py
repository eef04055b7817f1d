"""What the row cache needs to know about the rows that it keeps."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trainmake.artifact.digest import bytes_hash, value_hash
from trainmake.tables.rows import Outcome
from trainmake.targets.registry import TARGETS

_BLOCK_BYTES = 32 << 20


def recorded_keys() -> tuple[str, ...]:
    return (
        "id",
        "split",
        *(kind.key for kind in TARGETS if kind.is_in_rows),
        "size",
        "group",
        "scene",
    )


@dataclass(frozen=True, kw_only=True)
class RowSpec:
    title: str
    records: Sequence[Mapping[str, Any]]
    """Each item's `id`, `split` and any targets, in row order."""
    arrays: Mapping[str, tuple[tuple[int, ...], str]]
    """Each array's row shape and dtype."""
    compute: Callable[[Sequence[int]], Iterator[Outcome]]
    """Yields an outcome for each of the given positions, in order. No row may depend on another."""
    compute_alone: Callable[[Sequence[int]], Iterator[Outcome]] | None = None
    """The same on one thread. With it, `processes` processes share the blocks if there are many."""
    processes: int = 1
    recorded: Sequence[str] = field(default_factory=recorded_keys)
    """The keys of a record that rows.jsonl keeps."""
    block_items: int = 256
    """About how many items a block holds, and so how many a kill may lose."""
    family: str | None = None
    """Caches of one family give the same rows for the same content, so they can reuse each other's rows."""
    content: Callable[[int], str] = str
    """Identifies the input of the row at a position, so that the row can be found in another cache."""
    confirm: Callable[[], None] = lambda: None
    """Called before each block is saved. Raises if the files that the rows come from have changed."""
    cautions: Mapping[str, str] = field(default_factory=dict)
    """The row notes that deserve a warning, each with the text that follows the count in the warning."""
    max_skipped: float = 1.0
    population: int = 0
    """The item count that `max_skipped` is a share of, if `records` is only one split of a dataset."""
    scratch_bytes: int = 0

    @cached_property
    def item_bytes(self) -> int:
        return sum(
            math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in self.arrays.values()
        )

    @property
    def block_size(self) -> int:
        return max(min(self.block_items, _BLOCK_BYTES // self.item_bytes), 1)

    @cached_property
    def blocks(self) -> list[range]:
        size, positions = self.block_size, range(len(self.records))
        return [positions[start : start + size] for start in positions[::size]]

    def pack_folder(self, alone: str | None = None) -> str:
        """Return the name of the folder for the family's packs. A cache with no family is named by `alone`."""
        return value_hash(self.family or alone)

    def key(self, position: int) -> str:
        """Return the key under which any cache of the family keeps the row at a position."""
        return bytes_hash(ascii([self.family, self.content(position)]).encode())[:24]

    def encode(self, outcome: Outcome) -> bytes:
        """Return a row as a pack holds it: the bytes of each array in turn."""
        return b"".join(
            np.asarray(outcome.values[name], dtype).reshape(shape).tobytes()
            for name, (shape, dtype) in self.arrays.items()
            if not outcome.reason
        )
