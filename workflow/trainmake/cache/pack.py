"""A pack: some items' rows, followed by a list of those items. It is named by its hash.

A row is the bytes of each array in turn. The list is JSON, compressed by zlib, and the file's last
eight bytes give its length. So a pack alone says which rows it has, whichever cache it was made for.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trainmake.artifact import files
from trainmake.artifact.digest import bytes_hash

_LENGTH_BYTES = 8


class PackItem(NamedTuple):
    """What a pack's list says of one item."""

    key: str
    reason: str | None
    """Why the item has no row."""
    notes: tuple[str, ...]
    digest: str | None = None
    """A hash of the row, from which a cache's digests follow without reading any row."""


def row_digest(row: bytes) -> str:
    return bytes_hash(row)[:16]


@dataclass(eq=False)
class Pack:
    path: Path
    items: list[PackItem]

    @classmethod
    def write(cls, folder: Path, rows: Iterable[tuple[PackItem, bytes]]) -> "Pack":
        """Write a pack into `folder`. It is not flushed, since its name shows any damage."""
        items, parts = [], []
        for item, row in rows:
            if item.digest is None and item.reason is None:
                item = item._replace(digest=row_digest(row))
            items.append(item)
            parts.append(row)
        listed = zlib.compress(json.dumps({"items": items}).encode(), 1)
        parts += [listed, len(listed).to_bytes(_LENGTH_BYTES, "little")]
        whole = hashlib.sha256()
        for part in parts:
            whole.update(part)
        path = folder / f"{whole.hexdigest()}.pack"
        with files.replacing(path, flush=False) as temporary, temporary.open("wb", 1 << 18) as file:
            file.writelines(parts)
        return cls(path, items)

    @classmethod
    def open(cls, path: Path) -> "Pack | None":
        """Read a pack's list. Return None if the list is damaged, or the pack has gone."""
        try:
            with path.open("rb") as file:
                end = file.seek(max(file.seek(0, os.SEEK_END) - _LENGTH_BYTES, 0))
                file.seek(max(end - int.from_bytes(file.read(), "little"), 0))
                listed = json.loads(zlib.decompress(file.read()))["items"]
        except (FileNotFoundError, zlib.error):
            return None
        items = [
            PackItem(key, reason, tuple(notes), digest) for key, reason, notes, digest in listed
        ]
        return cls(path, items)

    def read_rows(self, first: int, count: int, row_bytes: int) -> list[bytes]:
        with self.path.open("rb") as file:
            file.seek(first * row_bytes)
            return [file.read(row_bytes) for _ in range(count)]

    def is_mostly_used(self, used: int) -> bool:
        """Whether a cache that uses this many of the items wastes at most half of the pack."""
        return 2 * used >= len(self.items)
