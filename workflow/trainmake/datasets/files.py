"""A reader's access to a dataset's files. The index hashes exactly the bytes that are parsed."""

import functools
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from posixpath import dirname
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from trainmake.artifact.digest import bytes_hash
from trainmake.artifact.store import Store
from trainmake.tables.index import Item
from trainmake.tables.rows import Outcome
from trainmake.userfiles.hashes import Hashes, Reader, changed
from trainmake.userfiles.listing import Listing, user_path

if TYPE_CHECKING:
    from trainmake.decoders.imagefile import Preprocessing

T = TypeVar("T")
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "gb18030", "big5", "cp932", "cp949"),
    *(f"cp{number}" for number in range(1250, 1257)),
)
"""What spreadsheets and editors save. With fewer to choose from, a few words are enough to tell them apart."""
_FOREIGN_WORD = re.compile(rb'[A-Za-z]{0,20}[\x80-\xff][^\s,;"<]*')


class EarlyRows(NamedTuple):
    """An image cache that takes the rows of new photos as they are first read."""

    how: "Preprocessing"
    block: int
    """The most rows to hold at once."""
    save: Callable[[Sequence[Item], Sequence[Outcome]], Path]
    """Writes a pack, and may run in a fork."""
    admit: Callable[[Sequence[Path]], None]
    """Vouches for the packs. After a kill, the cache's job hashes them instead."""


class DatasetFiles:
    def __init__(self, key: str, root: Path, listing: Listing, store: Store, threads: int) -> None:
        self.key = key
        """The dataset's key in the config, such as `datasets.photos`, for messages."""
        self.root = root
        self.listing = listing
        self.present = {stat[0]: stat for stat in listing.files if stat[1] >= 0}
        """Each listed file's size and times by its name, without dangling links."""
        self.store, self.threads = store, threads
        self.hashed: dict[str, str] = {}
        """The SHA-256 of every file that the reader has used so far, by its name."""
        self.early_rows: Callable[[int], EarlyRows | None] = lambda count: None
        """Returns the cache that will need so many new photos, if there is one."""
        self._hashes = Hashes(store, root, threads, listing.files)
        self._made: dict[Hashable, Any] = {}

    def hash(self, names: Iterable[str], read: Reader | None = None) -> dict[str, str]:
        """Return each file's SHA-256, and add the files to the index's fingerprint."""
        names = list(names)
        self.hashed |= self._hashes.of(
            [self.present[name] for name in names if name not in self.hashed], read
        )
        return {name: self.hashed[name] for name in names}

    def read(self, name: str) -> bytes:
        """Return the file's bytes, and raise if they do not match its hash."""
        data = (self.root / name).read_bytes()
        if bytes_hash(data) != self.hash([name])[name]:
            raise changed(self.root / name)
        return data

    def peek(self, name: str) -> bytes:
        """Return the bytes of a file that is only looked at for advice, and is left out of the fingerprint."""
        try:
            return (self.root / name).read_bytes()
        except PermissionError:
            return b""

    @contextmanager
    def opened(self, name: str) -> Iterator[Path]:
        """Yield the file's path for a library to open, and raise if the file changes meanwhile."""
        with self._hashes.verified(self.hash([name])):
            yield self.root / name

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what `make` gives, and keep it, since the survey and the index parse some of the same files."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    @functools.cached_property
    def folders(self) -> set[str]:
        """Every folder that holds one of the files, at any depth."""
        lowest = {PurePosixPath(path) for path in set(map(dirname, self.present))}
        return {str(folder) for path in lowest for folder in (path, *path.parents)}


def as_text(data: bytes) -> str:
    """Decode a user's text file. The detector gets each word beyond ASCII once, since a table's file names would drown them."""
    import chardet

    lines = b"\n".join(line for line in data.splitlines() if not line.isascii())
    words = b"\n".join(dict.fromkeys(_FOREIGN_WORD.findall(lines)))
    encoding = chardet.detect(words, include_encodings=_ENCODINGS)["encoding"]
    return data.decode(encoding or "utf-8", "replace")


def inside(root: Path, text: str) -> str:
    """Convert a path from the config to a name relative to `root`, as a listing would have it."""
    path = user_path(text)
    return os.path.relpath(path, root.resolve()) if path.is_absolute() else os.path.normpath(path)
