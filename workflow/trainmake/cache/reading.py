"""The one reader of finished caches."""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.artifact import files
from trainmake.artifact.packs import ARRAYS
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry
from trainmake.cache.digests import ROW_HASHES
from trainmake.tables.rows import Array, Column, RowFile, Spot, StoredRows, Table


class PackedRows(StoredRows):
    """One array of a cache in packs. There may be more packs than a process can hold open."""

    def __init__(self, about: Any, paths: Sequence[Path], name: str) -> None:
        arrays = about["arrays"]
        super().__init__(arrays[name]["shape"], arrays[name]["dtype"])
        sizes = [math.prod(a["shape"][1:]) * np.dtype(a["dtype"]).itemsize for a in arrays.values()]
        self._stride, self._offset = sum(sizes), sum(sizes[: list(arrays).index(name)])
        self._paths = [path for path in paths if path.suffix == ".pack"]
        runs = np.load(next(path for path in paths if path.suffix == ".places")).astype(np.int64)
        self._packs, self._firsts, counts = runs.T
        self._starts = counts.cumsum() - counts

    def _spots(self, rows: Array) -> Iterator[Spot]:
        runs = np.searchsorted(self._starts, rows, "right") - 1
        starts = (self._firsts[runs] + rows - self._starts[runs]) * self._stride + self._offset
        wanted = sorted(zip(self._packs[runs].tolist(), starts.tolist(), itertools.count()))
        for number, some in itertools.groupby(wanted, lambda each: each[0]):
            path = self._paths[number]
            descriptor = os.open(path, os.O_RDONLY)
            try:
                yield from ((place, path, descriptor, start) for _, start, place in some)
            finally:
                os.close(descriptor)


def open_array(cache: Result, name: str) -> StoredRows:
    """Open an array from its packs, or from its own file where a tag's cache lists one."""
    if cache.meta.is_packed:
        return PackedRows(cache.json(ARRAYS), cache.packs(), name)
    return RowFile.npy(cache.file(f"{name}.npy"))


def open_unfinished_array(entry: Entry, name: str) -> StoredRows:
    """Open an array of a cache that has all its rows, but no meta.json yet."""
    paths = [entry.store.packs.root / each for each in sorted(entry.packs())]
    return PackedRows(files.read_json(entry.folder / ARRAYS), paths, name)


def shapes(cache: Result) -> dict[str, list[int]]:
    """Return the shape of each of a finished cache's arrays, without opening any."""
    if cache.meta.is_packed:
        return {name: each["shape"] for name, each in cache.json(ARRAYS)["arrays"].items()}
    return {name.removesuffix(".npy"): f.shape for name, f in cache.meta.files.items() if f.shape}


def open_table(cache: Result, *arrays: str) -> Table:
    """Open a finished cache as a table of the named arrays, or of all its arrays."""
    names = arrays or sorted(shapes(cache))
    columns = {name: Column.whole(open_array(cache, name)) for name in names}
    has_hashes = ROW_HASHES in cache.meta.files
    hashes = np.fromfile(cache.file(ROW_HASHES), "<u8")[:, None] if has_hashes else None
    return Table(list(cache.lines("rows.jsonl")), columns, hashes)
