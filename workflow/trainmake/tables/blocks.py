"""A network's outputs for a whole split, which may be far larger than the memory that scoring needs.

A large array is mapped from a temporary file, and code that reads it through `blocks` holds one block of it.
"""

import itertools
import math
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from trainmake.tables.rows import Array, NamedArrays

_BLOCK_VALUES = 1 << 20
_MOST_IN_MEMORY = 32 << 20


def collected(parts: Iterable[NamedArrays], count: int) -> NamedArrays:
    """Concatenate parts that have `count` rows in all."""
    whole, start = NamedArrays(), 0
    for part in parts:
        whole = whole or {name: _empty(count, rows) for name, rows in part.items()}
        for name, rows in part.items():
            end = start + len(rows)
            whole[name][start:end] = rows
            _release(whole[name])
        start = end
    return whole


def _empty(count: int, like: Array) -> Array:
    shape = (count, *like.shape[1:])
    size = math.prod(shape) * like.itemsize
    if size <= _MOST_IN_MEMORY or like.dtype.hasobject:
        return np.empty(shape, like.dtype)
    with tempfile.TemporaryFile() as file:
        # Writing takes the space now. A full disk would otherwise kill the job with SIGBUS.
        file.writelines(itertools.repeat(bytes(_BLOCK_VALUES), size // _BLOCK_VALUES + 1))
        file.flush()
        return np.ndarray(shape, like.dtype, mmap.mmap(file.fileno(), size))


def _release(array: Array) -> None:
    """Leave a mapped array's pages to the file, since they count against a job's memory limit."""
    if isinstance(array.base, mmap.mmap):
        array.base.madvise(mmap.MADV_DONTNEED)


def slices(count: int, width: int) -> list[slice]:
    """Cut `count` rows of `width` values each into blocks. There is at least one."""
    step = max(_BLOCK_VALUES // max(width, 1), 1)
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]


def blocks(array: Array) -> Iterator[slice]:
    for rows in slices(len(array), math.prod(array.shape[1:])):
        yield rows
        _release(array)


def by_blocks(function: Callable[..., Array], array: Array, *others: Array) -> Array:
    """Return `function(array, *others)`, for a function that treats each row by itself."""
    parts = (function(*(each[rows] for each in (array, *others))) for rows in blocks(array))
    return np.concatenate(list(parts))
