"""Finishing a cache as `.npy` files. Each new pack goes once it is copied, so the disk holds a row about once."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import BinaryIO

import numpy as np

from trainmake.artifact import files
from trainmake.artifact.store import Entry
from trainmake.cache import arrays
from trainmake.cache.pack import Source
from trainmake.cache.reuse import Found, Place, runs
from trainmake.cache.spec import RowSpec

STEP_BYTES = 64 << 20
"""The join is flushed, and can be continued, after each step of about this size."""
_READ_BYTES = 4 << 20
_PROGRESS = "joined.json"


def already_joined(entry: Entry, spec: RowSpec) -> Source | None:
    """Return the first items of the cache, if a killed join has put them in the arrays."""
    if not (count := files.read_json(entry.work / _PROGRESS)):
        return None
    try:
        items = arrays.listed(files.read_lines(entry.work / arrays.KEYS))[:count]
        return Source(items, arrays.reader(entry.folder, spec))
    except FileNotFoundError:
        return None


def join(entry: Entry, spec: RowSpec, found: Found, places: Sequence[Place], start: int) -> None:
    """Write the arrays, in which the first `start` items already are."""
    files.write_json(entry.work / _PROGRESS, start)
    files.write_lines(entry.work / arrays.KEYS, (place.item[:3] for place in places))
    rows, done = (sum(p.item.reason is None for p in some) for some in (places, places[:start]))
    last_uses = {place.source: number for number, place in enumerate(places)}
    packs = {s.path: last for s, last in last_uses.items() if s.path and found.is_new(s)}
    with ExitStack() as stack:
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
            _append(spec, places[end - step : end], opened)
            files.write_json(entry.work / _PROGRESS, min(end, len(places)))
            for path in [path for path, last in packs.items() if last < end]:
                path.unlink()
                del packs[path]
    if spec.family:
        files.link(entry.work / arrays.KEYS, entry.folder / arrays.KEYS)


def _append(spec: RowSpec, places: Sequence[Place], opened: Mapping[str, BinaryIO]) -> None:
    for source, first, count in runs(places, max(_READ_BYTES // spec.item_bytes, 1)):
        rows, start = np.frombuffer(source.span(first, count), np.uint8).reshape(count, -1), 0
        for name, file in opened.items():
            file.write(
                np.ascontiguousarray(rows[:, start : (start := start + spec.row_bytes(name))]).data
            )
    for file in opened.values():
        file.flush()
        os.fsync(file.fileno())
