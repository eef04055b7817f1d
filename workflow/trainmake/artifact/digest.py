"""SHA-256 of files and of settings."""

import hashlib
import io
import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path


def file_hash(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return stream_hash(file)


def stream_hash(file: io.RawIOBase | io.BufferedIOBase) -> str:
    # `hashlib.file_digest` clears a large buffer first, which doubles the time of a small photo.
    digest = hashlib.sha256()
    while block := file.read(1 << 18):
        digest.update(block)
    return digest.hexdigest()


def bytes_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def listed_hash(values: Iterable[object]) -> str:
    """Like `value_hash`, for more values than should be in memory as text at once."""
    rest = iter(values)
    return value_hash(list(map(value_hash, iter(lambda: list(islice(rest, 4096)), []))))


def value_hash(value: object) -> str:
    """Return a 96-bit hash of a JSON value. The order of keys does not matter."""
    return bytes_hash(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())[:24]
