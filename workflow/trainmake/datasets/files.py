"""A dataset's files as its reader gets them. Whatever it parses is what the index hashes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trainmake.artifact.digest import bytes_hash
from trainmake.artifact.store import Store
from trainmake.data.hashes import Hashes, changed
from trainmake.data.listing import Listing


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

    def unused(self) -> int:
        """How many files the reader has passed over, hidden ones included."""
        return self.listing.hidden + len(self.present) - len(self.hashed)
