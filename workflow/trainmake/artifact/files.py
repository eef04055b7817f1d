"""Atomic writes: after a kill or a power cut, a path holds the old file or the whole new file."""

import contextlib
import fcntl
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.errors import UserError

_PARTIAL = ".partial"


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # On macOS, fsync stops at the drive's cache. Network shares refuse F_FULLFSYNC.
        full = getattr(fcntl, "F_FULLFSYNC", None)
        if full:
            with contextlib.suppress(OSError):
                fcntl.fcntl(descriptor, full)
    finally:
        os.close(descriptor)


def rename(source: Path, target: Path) -> None:
    sync(source)
    source.replace(target)
    sync(target.parent)


def temporary_for(path: Path) -> Path:
    """Return a new name beside `path`, which `sweep` removes if its writer is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_PARTIAL}")


@contextmanager
def replacing(path: Path, *, flush: bool = True) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds.

    Without `flush`, a power cut may damage the file, so the reader must be able to detect damage.
    """
    temporary = temporary_for(path)
    try:
        yield temporary
        (rename if flush else os.replace)(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def sweep(folder: Path, name: str = "*") -> None:
    """Remove the temporary files that killed writers left. The caller holds the lock on `name`."""
    for path in folder.glob(f".{name}.*{_PARTIAL}"):
        path.unlink(missing_ok=True)


def write(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def copy(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def link(source: Path, target: Path) -> None:
    """Hard-link, or copy on a file system that cannot."""
    with replacing(target) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)


def write_json(path: Path, value: object) -> None:
    write(path, json.dumps(value, indent=1).encode() + b"\n")


def read_json(path: Path) -> Any:
    """Return the value in a JSON file that trainmake wrote, or None if the file is absent or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_lines(path: Path, records: Iterable[object]) -> None:
    with replacing(path) as temporary, temporary.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def read_lines(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        yield from lines_of(file)


def lines_of(file: io.BufferedIOBase) -> Iterator[Any]:
    while lines := file.readlines(1 << 18):
        yield from parse_lines(lines)


def parse_lines(lines: Iterable[bytes]) -> list[Any]:
    """Parse JSON lines as one array, which is three times as fast as parsing each line."""
    return list(json.loads(b"[%s]" % b",".join(lines)))


def require_room(folder: Path, needed: int, purpose: str) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"not enough space on the disk for {purpose}: it needs {console.size(needed)} and "
            f"{console.size(free)} is free. Make room (`trainmake gc` lists what can go) "
            "and run the same command again."
        )
