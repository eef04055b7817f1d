"""A pack: some items' rows, followed by a list of those items. It is named by its hash.

A row is the bytes of each array in turn. The list is JSON, compressed by zlib, and the file's last
eight bytes give its length. So a pack alone says which rows it has, whichever cache it was made for.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.digest import bytes_hash

_LENGTH_BYTES = 8


class Kept(NamedTuple):
    """What is kept of an item besides its row."""

    key: str
    reason: str | None
    """Why the item has no row."""
    notes: tuple[str, ...]
    digest: str | None = None
    """A hash of the row, from which a cache's digest follows without reading any row."""


@dataclass(eq=False)
class Source:
    """Somewhere that items are kept, such as a pack or an older cache's arrays."""

    items: list[Kept]
    span: Callable[[int, int], bytes]
    """Given the number of a row and a count, returns that many rows."""
    trusts_skips: bool = True
    """False if another release skipped the items that have no row, since this one may read them."""
    path: Path | None = None
    """The file, if this is a pack."""

    @classmethod
    def pack(
        cls, path: Path, items: list[Kept], row_bytes: int, version: str = __version__
    ) -> "Source":
        def span(first: int, count: int) -> bytes:
            with path.open("rb") as file:
                file.seek(first * row_bytes)
                return file.read(count * row_bytes)

        return cls(items, span, version == __version__, path)


def digest_of(row: bytes) -> str:
    return bytes_hash(row)[:16]


def write(
    folder: Path, rows: Iterable[tuple[Kept, bytes]], *, digests: bool
) -> tuple[Path, list[Kept]]:
    """Write a pack, and return its path and its list. It is not flushed, since its name shows any damage."""
    items, parts, whole = [], [], hashlib.sha256()
    for item, row in rows:
        if digests and item.digest is None and item.reason is None:
            item = item._replace(digest=digest_of(row))
        items.append(item)
        parts.append(row)
    listed = zlib.compress(json.dumps({"version": __version__, "items": items}).encode(), 1)
    for part in (parts := [*parts, listed, len(listed).to_bytes(_LENGTH_BYTES, "little")]):
        whole.update(part)
    path = folder / f"{whole.hexdigest()}.pack"
    with files.replacing(path, flush=False) as temporary, temporary.open("wb", 1 << 18) as file:
        file.writelines(parts)
    return path, items


def opened(path: Path, row_bytes: int) -> Source | None:
    """Read a pack's list. Return None if that is damaged, or the pack has gone."""
    try:
        with path.open("rb") as file:
            end = file.seek(max(file.seek(0, os.SEEK_END) - _LENGTH_BYTES, 0))
            file.seek(max(end - int.from_bytes(file.read(), "little"), 0))
            listed = json.loads(zlib.decompress(file.read()))
    except (FileNotFoundError, zlib.error):
        return None
    items = [
        Kept(key, reason, tuple(notes), digest) for key, reason, notes, digest in listed["items"]
    ]
    return Source.pack(path, items, row_bytes, listed["version"])
