"""A dataset's files as its reader gets them. Whatever it parses is what the index hashes."""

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
        """The dataset's place in the config, for messages."""
        self.root = root
        self.listing = listing
        self.present = {stat[0]: stat for stat in listing.files if stat[1] >= 0}
        """The listing by name, without dangling links."""
        self.store = store
        self.hashed: dict[str, str] = {}
        """Every file that the reader has used so far."""
        self._hashes = Hashes(store, root, threads)

    def hash(self, names: Iterable[str]) -> dict[str, str]:
        """Each file's SHA-256, which puts the file in the index's fingerprint."""
        names = list(names)
        self.hashed |= self._hashes.of(
            [self.present[name] for name in names if name not in self.hashed]
        )
        return {name: self.hashed[name] for name in names}

    def read(self, name: str) -> bytes:
        """The very bytes that the file's hash stands for."""
        data = (self.root / name).read_bytes()
        if bytes_hash(data) != self.hash([name])[name]:
            raise changed(self.root / name)
        return data

    @contextmanager
    def opened(self, name: str) -> Iterator[Path]:
        """The file's path, for a library that opens it itself. A change meanwhile stops the job."""
        with self._hashes.verified(self.hash([name])):
            yield self.root / name

    @functools.cached_property
    def folders(self) -> set[str]:
        """Every folder that holds one of the files, at any depth."""
        lowest = {PurePosixPath(path) for path in set(map(dirname, self.present))}
        return {str(folder) for path in lowest for folder in (path, *path.parents)}


def inside(root: Path, text: str) -> str:
    """The name that a listing of `root` gives to a path in the config."""
    path = user_path(text)
    return os.path.relpath(path, root.resolve()) if path.is_absolute() else os.path.normpath(path)
