"""Finishing a cache as `.npy` files. Each new pack goes once it is copied, so the disk holds a row about once."""

import contextlib
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from trainmake.artifact import files
from trainmake.artifact.store import Entry
from trainmake.cache import arrays
from trainmake.cache.pack import Source
from trainmake.cache.reuse import Found, Place, runs
from trainmake.cache.spec import RowSpec
from trainmake.errors import UserError

STEP_BYTES = 64 << 20
"""The join is flushed, and can be continued, after each step of about this size."""
_READ_BYTES = 4 << 20
_PROGRESS = "joined.json"


@dataclass(frozen=True)
class Begun:
    """The first items of a cache, which a killed join has put in the arrays."""

    source: Source | None = None
    count: int = 0
    crc: int = 0
    """A checksum of their rows."""

    @classmethod
    def of(cls, entry: Entry, spec: RowSpec) -> "Begun":
        count, wanted = files.read_json(entry.work / _PROGRESS) or (0, 0)
        with contextlib.suppress(FileNotFoundError, ValueError, UserError):
            items = arrays.listed(files.read_lines(entry.work / arrays.KEYS))[:count]
            source, crc = Source(items, arrays.reader(entry.folder, spec)), 0
            rows, step = sum(item.reason is None for item in items), _rows_a_read(spec)
            for first in range(0, rows, step):
                crc = zlib.crc32(source.span(first, min(step, rows - first)), crc)
            if crc == wanted and len(items) == count:
                return cls(source, count, crc)
        return cls()


def _rows_a_read(spec: RowSpec) -> int:
    return max(_READ_BYTES // spec.item_bytes, 1)


def join(entry: Entry, spec: RowSpec, found: Found, places: Sequence[Place], begun: Begun) -> None:
    start, crc = begun.count, begun.crc
    files.write_json(entry.work / _PROGRESS, [start, crc])
    files.write_lines(entry.work / arrays.KEYS, (place.item[:3] for place in places))
    rows, done = (sum(p.item.reason is None for p in some) for some in (places, places[:start]))
    last_uses = {place.source: number for number, place in enumerate(places)}
    packs = {s.path: last for s, last in last_uses.items() if s.path and found.is_new(s)}
    with contextlib.ExitStack() as stack:
        opened: dict[str, BinaryIO] = {}
        for name, (shape, dtype) in spec.arrays.items():
            (path := entry.folder / f"{name}.npy").touch()
            opened[name] = file = stack.enter_context(path.open("r+b"))
            file.write(arrays.header((rows, *shape), dtype))
            file.truncate(arrays.HEADER_BYTES + rows * spec.row_bytes(name))
            file.seek(arrays.HEADER_BYTES + done * spec.row_bytes(name))
        files.sync(entry.folder)
        step = max(STEP_BYTES // spec.item_bytes, 1)
        for end in range(start + step, len(places) + step + 1, step):
            crc = _append(spec, places[end - step : end], opened, crc)
            files.write_json(entry.work / _PROGRESS, [min(end, len(places)), crc])
            for path in [path for path, last in packs.items() if last < end]:
                path.unlink()
                del packs[path]
    if spec.family:
        files.link(entry.work / arrays.KEYS, entry.folder / arrays.KEYS)


def _append(
    spec: RowSpec, places: Sequence[Place], opened: Mapping[str, BinaryIO], crc: int
) -> int:
    """Add rows to the arrays, and return the checksum `crc` continued over them."""
    for source, first, count in runs(places, _rows_a_read(spec)):
        crc = zlib.crc32(data := source.span(first, count), crc)
        rows, start = np.frombuffer(data, np.uint8).reshape(count, -1), 0
        for name, file in opened.items():
            file.write(
                np.ascontiguousarray(rows[:, start : (start := start + spec.row_bytes(name))]).data
            )
    for file in opened.values():
        file.flush()
        os.fsync(file.fileno())
    return crc
