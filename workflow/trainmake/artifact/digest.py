"""SHA-256 of files and of settings."""

import hashlib
import json
from pathlib import Path


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def bytes_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def value_hash(value: object) -> str:
    """A 96-bit name for a JSON value, whatever the order of its keys."""
    return bytes_hash(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())[:24]
