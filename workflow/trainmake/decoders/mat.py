"""Rows of a variable in a MATLAB file of any version.

Version 7.3 is HDF5 with the axes reversed, and MATLAB's compressed chunks usually span every
sample: reading any one slab of samples would inflate the whole file. So such a variable is read
once, in tiles of whole chunks that are written to scratch files, and rows are gathered from those.
"""

import functools
import itertools
import math
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from trainmake.artifact import files
from trainmake.compute.pool import ordered_map
from trainmake.errors import UserError, examples
from trainmake.tables.rows import Array, RowFile

TILE_BYTES = 32 << 20
_Box = tuple[slice, ...]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ImportError, UserError):
        raise
    except Exception as fault:  # scipy and h5py report damage with nearly every type
        if isinstance(fault, OSError) and fault.errno:
            raise
        raise UserError(
            f"{path} is damaged or is not a MATLAB file ({fault}). Save or copy it again."
        ) from None


def _hdf5(path: Path, **options: Any) -> h5py.File:
    # Some cluster mounts refuse locks, and a change to the file is noticed without one.
    return h5py.File(path, locking=False, **options)


def shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Each numeric variable's shape as MATLAB shows it. Complex ones are refused when read."""
    return {name: shape for name, shape, kind in _variables(path) if kind == "numeric"}


def contents_text(path: Path) -> str:
    """Describe the variables that the file does have, for a message about a missing one."""
    found = _variables(path)
    listed = f"It has: {examples((name for name, *_ in found), 12) or 'none'}."
    structs = [name for name, _, kind in found if kind == "struct"]
    if structs:
        return f"{listed} `{structs[0]}` is a struct: save its fields with save(FILE, '-struct', '{structs[0]}')."
    return listed


def _variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    with _reading(path):
        if not h5py.is_hdf5(path):
            from scipy.io import whosmat

            others = ("char", "cell", "struct", "sparse")
            return [
                (n, tuple(shape), k if k in others else "numeric") for n, shape, k in whosmat(path)
            ]
        with _hdf5(path) as file:
            return [(name, *_described(each)) for name, each in file.items() if name[0] != "#"]


def _described(variable: Any) -> tuple[tuple[int, ...], str]:
    if not isinstance(variable, h5py.Dataset):
        return (), "struct"
    is_numeric = variable.dtype.kind in "fiu" or _is_complex(variable)
    return variable.shape[::-1], "numeric" if is_numeric else "other"


def _is_complex(variable: h5py.Dataset) -> bool:
    """Whether the variable is complex, which MATLAB stores as (real, imag) pairs."""
    return variable.dtype.kind == "c" or variable.dtype.names == ("real", "imag")


def _complex(path: Path) -> UserError:
    return UserError(f"{path} holds complex numbers. Save their magnitudes.")


class Variable:
    """Reads a variable's rows as float32. `shape` may restore axes of length 1 that the file lacks."""

    def __init__(
        self, path: Path, name: str, shape: tuple[int, ...], scratch: Path, threads: int
    ) -> None:
        self.path, self.shape = path, shape
        self._tiles: list[tuple[_Box, RowFile]] = []
        self._slab, self._first = np.empty((0, *shape[1:]), np.float32), 0
        self._held = ExitStack()
        try:
            self._open(name, scratch, threads)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._held.close()

    def _open(self, name: str, scratch: Path, threads: int) -> None:
        path, shape = self.path, self.shape
        with _reading(path):
            if not h5py.is_hdf5(path):
                from scipy.io import loadmat  # these versions hold at most 2 GB a variable

                self._slab = loadmat(path, variable_names=[name])[name].reshape(shape)
                return
            self._data = self._held.enter_context(_hdf5(path, rdcc_nbytes=0))[name]
            if _is_complex(self._data):
                raise _complex(path)
            self._stored = self._data.shape[::-1]
            if self._stored[0] != shape[0] or shape[0] == 1:
                self._slab = self._data[()].T.reshape(shape)
                return
            self._tile = self._tile_shape()
            if self._tile[1:] != self._stored[1:]:
                self._tiles = list(self._spill(scratch, threads))

    def _tile_shape(self) -> tuple[int, ...]:
        """Return a tile of whole chunks, grown to `TILE_BYTES` along a sample's axes, then across samples."""
        by_column = (self._stored[0],) + (1,) * (len(self._stored) - 1)
        tile = list(self._data.chunks[::-1] if self._data.chunks else by_column)
        for axis in [*range(1, len(tile)), 0]:
            room = max(TILE_BYTES // (math.prod(tile) * self._data.dtype.itemsize), 1)
            tile[axis] = min(tile[axis] * room, self._stored[axis])
        return tuple(tile)

    def _spill(self, scratch: Path, threads: int) -> Iterator[tuple[_Box, RowFile]]:
        def spill(numbered: tuple[int, _Box]) -> tuple[_Box, RowFile]:
            number, box = numbered
            path = scratch / f"{number}.tile"
            if not path.exists():
                with files.replacing(path) as temporary:
                    temporary.write_bytes(self._read(box).data)
            return box, RowFile(path, [part.stop - part.start for part in box], np.float32)

        return ordered_map(
            spill, enumerate(_boxes(tuple(slice(0, n) for n in self._stored), self._tile)), threads
        )

    @functools.cached_property
    def _has_every_chunk(self) -> bool:
        sides = zip(self._data.shape, self._data.chunks, strict=True)
        return bool(self._data.id.get_num_chunks() == math.prod(-(-n // step) for n, step in sides))

    def _read(self, box: _Box) -> Array:
        data = self._data
        if data.compression != "gzip" or data.id.get_create_plist().get_nfilters() != 1:
            return _reversed(data[box[::-1]])
        # h5py inflates under a global lock; zlib lets threads share the work.
        values = np.full([part.stop - part.start for part in box[::-1]], data.fillvalue, data.dtype)
        for chunk in _boxes(box[::-1], data.chunks):
            try:
                unfiltered, stored = data.id.read_direct_chunk(tuple(part.start for part in chunk))
            except RuntimeError:
                # HDF5 would treat a chunk missing from a damaged index as never written, and fill it.
                if self._has_every_chunk:
                    raise
                whole = data[chunk]
            else:
                whole = np.frombuffer(
                    stored if unfiltered else zlib.decompress(stored), data.dtype
                ).reshape(data.chunks)
            place = tuple(
                slice(c.start - b.start, c.stop - b.start)
                for c, b in zip(chunk, box[::-1], strict=True)
            )
            values[place] = whole[tuple(slice(0, part.stop - part.start) for part in chunk)]
        return _reversed(values)

    def row(self, number: int) -> Array:
        if self._tiles:
            values = np.empty(self._stored[1:], np.float32)
            for box, tile in self._tiles:
                if box[0].start <= number < box[0].stop:
                    values[box[1:]] = tile[[number - box[0].start]][0]
        else:
            if not 0 <= number - self._first < len(self._slab):
                self._first = number - number % self._tile[0]
                rows = slice(self._first, min(self._first + self._tile[0], self.shape[0]))
                with _reading(self.path):
                    self._slab = self._read((rows, *(slice(0, n) for n in self._stored[1:])))
            values = self._slab[number - self._first]
        if values.dtype.kind == "c":
            raise _complex(self.path)
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values, np.float32).reshape(self.shape[1:])


def _boxes(box: _Box, step: tuple[int, ...]) -> Iterator[_Box]:
    axes = [
        [slice(n, min(n + size, part.stop)) for n in range(part.start, part.stop, size)]
        for part, size in zip(box, step, strict=True)
    ]
    return itertools.product(*axes)


def _reversed(values: Any) -> Array:
    """Reverse the axes into contiguous float32, copying in strips that fit the CPU's cache."""
    result = np.empty(values.shape[::-1], np.float32)
    with np.errstate(over="ignore"):
        for start in range(0, values.shape[-1], 16):
            result[start : start + 16] = np.ascontiguousarray(values[..., start : start + 16]).T
    return result
