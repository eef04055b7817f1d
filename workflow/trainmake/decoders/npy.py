"""Rows of an array in a `.npy` or `.npz` file, a few at a time, so that it need not fit in memory."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from trainmake.errors import UserError, nearest
from trainmake.tables.rows import Array

_SLAB_BYTES = 4 << 20


class Stored:
    def __init__(self, path: Path, member: str | None, fallback: str, held: ExitStack) -> None:
        """Open the array. Without `member`, use a `.npz` file's only array, or else `fallback`."""
        self._path = path
        self.name = str(path)
        with self._reading():
            self._file: IO[bytes] = held.enter_context(path.open("rb"))
            self._member = None
            if self._file.read(2) == b"PK":
                archive = held.enter_context(zipfile.ZipFile(self._file))
                there = [name.removesuffix(".npy") for name in archive.namelist()]
                self._member = member or (there[0] if len(there) == 1 else fallback)
                if self._member not in there:
                    raise UserError(
                        f"{path} has no array '{self._member}'. {nearest(self._member, there)} Name it as `{path.name}:member`."
                    )
                self.name = f"{path}:{self._member}"
                self._file = held.enter_context(archive.open(f"{self._member}.npy"))
            self._file.seek(0)
            first = npy.read_magic(self._file) == (1, 0)
            header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            self.shape, self._by_column, self.dtype = header(self._file)
        if self.dtype.kind not in "biufSU" or not self.shape or not math.prod(self.shape):
            what = "Python objects, which are never loaded" if self.dtype.hasobject else self.dtype
            raise UserError(
                f"{self.name} holds {what}, in shape {self.shape}. It needs real numbers or text, with one row an item."
            )
        self._start = self._file.tell()
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._slab, self._first = np.empty(0), 0
        self._whole: Array | None = None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as fault:
            raise UserError(
                f"{self.name} is damaged or is not a NumPy file ({fault}). Save or copy it again."
            ) from None

    def slab(self, first: int) -> Array:
        """Return a few megabytes of rows, starting at row `first`."""
        count = min(max(_SLAB_BYTES // self.row_bytes, 1), self.shape[0] - first)
        with self._reading():
            if self._by_column:
                return np.ascontiguousarray(self._mapped()[first : first + count])
            self._file.seek(self._start + first * self.row_bytes)
            data = self._file.read(count * self.row_bytes)
            return np.frombuffer(data, self.dtype).reshape(count, *self.shape[1:])

    def _mapped(self) -> Array:
        if self._member is None:
            return np.load(self._path, mmap_mode="r")
        if self._whole is None:  # an archive's member cannot be mapped
            with np.load(self._path) as archive:
                self._whole = archive[self._member]
        return self._whole

    def slabs(self) -> Iterator[tuple[int, Array]]:
        first = 0
        while first < self.shape[0]:
            slab = self.slab(first)
            yield first, slab
            first += len(slab)

    def row(self, number: int) -> Array:
        if not 0 <= number - self._first < len(self._slab):
            self._slab, self._first = self.slab(number), number
        return self._slab[number - self._first]
