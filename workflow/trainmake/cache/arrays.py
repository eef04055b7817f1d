"""A cache's rows as one `.npy` file for each array."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.cache.pack import Kept
from trainmake.cache.spec import RowSpec
from trainmake.tables.rows import RowFile

KEYS = "keys.jsonl"
"""A file with one line for each item: its key, the reason why it was skipped or null, and its notes."""
HEADER_BYTES = 128


def header(shape: tuple[int, ...], dtype: str) -> bytes:
    text = repr({"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})
    length = (HEADER_BYTES - 10).to_bytes(2, "little")
    return b"\x93NUMPY\x01\x00" + length + text.encode().ljust(HEADER_BYTES - 11) + b"\n"


def listed(lines: Iterable[Any]) -> list[Kept]:
    return [Kept(key, reason, tuple(notes)) for key, reason, notes in lines]


def interleaved(parts: list[bytes], count: int) -> bytes:
    """Turn `count` rows of each array into the rows of a pack."""
    if len(parts) == 1 or not count:
        return parts[0]
    return np.hstack([np.frombuffer(part, np.uint8).reshape(count, -1) for part in parts]).tobytes()


def reader(folder: Path, spec: RowSpec) -> Callable[[int, int], bytes]:
    """Return a `Source`'s `span` for the arrays in `folder`. Once open, they outlive a `gc` of their entry."""
    opened = [
        RowFile(folder / f"{name}.npy", (0, *shape), dtype, HEADER_BYTES)
        for name, (shape, dtype) in spec.arrays.items()
    ]
    return lambda first, count: interleaved([each.span(first, count) for each in opened], count)
