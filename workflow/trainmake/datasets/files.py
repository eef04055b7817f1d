"""A reader's access to a dataset's files. The index hashes exactly the bytes that are parsed."""

import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from posixpath import dirname

from trainmake.artifact.digest import bytes_hash
from trainmake.artifact.store import Store
from trainmake.userfiles.hashes import Hashes, changed
from trainmake.userfiles.listing import Listing, user_path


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
        self._hashes = Hashes(store, root, threads)

    def hash(self, names: Iterable[str]) -> dict[str, str]:
        """Return each file's SHA-256, and add the files to the index's fingerprint."""
        names = list(names)
        self.hashed |= self._hashes.of(
            [self.present[name] for name in names if name not in self.hashed]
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

    @functools.cached_property
    def folders(self) -> set[str]:
        """Every folder that holds one of the files, at any depth."""
        lowest = {PurePosixPath(path) for path in set(map(dirname, self.present))}
        return {str(folder) for path in lowest for folder in (path, *path.parents)}


def as_text(data: bytes, declared: str | None = None) -> str:
    """Decode a user's text file. `declared` is the encoding that the file names, as XML can."""
    from bs4 import UnicodeDammit  # slow to load, and most datasets have no text

    likely = [declared or "utf-8", "windows-1252"]
    return (UnicodeDammit(data, user_encodings=likely).unicode_markup or "") if data else ""


def inside(root: Path, text: str) -> str:
    """Convert a path from the config to a name relative to `root`, as a listing would have it."""
    path = user_path(text)
    return os.path.relpath(path, root.resolve()) if path.is_absolute() else os.path.normpath(path)
