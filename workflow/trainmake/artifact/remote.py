"""A remote store: a folder, a bucket or any other place that fsspec can name.

Each file is stored in `objects/` under its hash. An entry's JSON record names its files and is
written last, so a reader never sees half an entry, and two writers cannot corrupt each other's work.
"""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from posixpath import dirname
from typing import Any

from trainmake import console
from trainmake.artifact import files, records
from trainmake.artifact.meta import FileFacts
from trainmake.artifact.place import Place, Unreachable
from trainmake.errors import UserError

_S3_PART_BYTES = 16 << 20
_MOST_PARTS = 9000
_SHOWN_BYTES = 32 << 20


class Unsound(UserError):
    """Something on the remote is missing or damaged."""

    def __init__(self, message: str, digest: str | None = None) -> None:
        super().__init__(message)
        self.digest = digest
        """The hash that a damaged file should have had."""

    @classmethod
    def record(cls, name: str) -> "Unsound":
        return cls(f"{name}.json on the remote is damaged")


class Remote:
    def __init__(self, url: str) -> None:
        self.url = url
        self._place = Place(url)

    def is_empty(self) -> bool:
        return self._place.unless_absent("objects", lambda system, path: system.info(path)) is None

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of each file in a remote folder, by file name."""
        listed = self._place.unless_absent(
            folder, lambda system, path: system.ls(path, detail=True)
        )
        return {each["name"].rpartition("/")[2]: each["size"] for each in listed or ()}

    def names(self, folder: str) -> list[str]:
        """Return the names of the records in a remote folder. Other programs may leave files there too."""
        return sorted(n.removesuffix(".json") for n in self.sizes(folder) if n.endswith(".json"))

    def read(self, name: str) -> Any:
        """Return the JSON record called `name`, or None if the remote has no such record."""
        data = self._place.unless_absent(f"{name}.json", lambda system, path: system.cat_file(path))
        if data is not None and (record := records.opened(data)) is None:
            raise Unsound.record(name)
        return None if data is None else record

    def write(self, name: str, record: Mapping[str, Any], *, replace: bool = True) -> None:
        """Without `replace`, a record that is already there stays, if the file system can ensure that."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "record")
            path.write_bytes(records.sealed(record))
            self._put(path, f"{name}.json", name, replace=replace)

    def put(self, file: Path, facts: FileFacts, title: str) -> None:
        if not facts.matches(file):
            cure = (
                "`trainmake pull` restores a tag"
                if "tags" in file.parts
                else "Run snakemake to rebuild it"
            )
            raise UserError(f"{file} is damaged, so it was not sent. {cure}.")
        self._put(file, f"objects/{facts.sha256}", title)

    def _put(self, file: Path, name: str, title: str, *, replace: bool = True) -> None:
        def send(system: Any, path: str) -> None:
            with _shown(f"sending {title}", file.stat().st_size) as callback:
                upload = _into_bucket if Place.is_bucket(system) else _into_folder
                upload(system, file, path, callback, replace=replace)

        self._place.do(name, send, writes=True)

    def is_sound(self, facts: FileFacts) -> bool:
        """Read a file on the remote, and return whether it has its hash."""

        def digest(system: Any, path: str) -> str:
            with system.open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        return self._place.unless_absent(f"objects/{facts.sha256}", digest) == facts.sha256

    def get(self, facts: FileFacts, target: Path, title: str) -> None:
        """Download a file. `target` appears only if the download has the size and hash in `facts`."""
        from fsspec import AbstractFileSystem

        if not re.fullmatch("[0-9a-f]{64}", facts.sha256):
            raise Unsound(f"the record of {title} on the remote is damaged")
        name = f"objects/{facts.sha256}"
        size = self._place.unless_absent(name, lambda system, path: system.size(path))
        if (size) is None:
            raise Unsound(f"{title} is missing from the remote")

        def fetch(system: Any, path: str) -> None:
            # With more than one stream, s3fs holds many whole parts in memory.
            options = {"max_concurrency": 1} if "s3" in Place.protocols(system) else {}
            copy = functools.partial(system.get_file, **options)
            if "file" in Place.protocols(system):  # its own copy reports no progress
                copy = functools.partial(AbstractFileSystem.get_file, system)
            with _shown(f"fetching {title}", facts.bytes) as callback:
                copy(path, str(arriving), callback=callback)

        with files.replacing(target) as arriving:
            if size == facts.bytes:
                files.require_room(target.parent, facts.bytes, title)
                self._place.do(name, fetch)
            if not facts.matches(arriving):
                raise Unsound(f"{title} on the remote is damaged", facts.sha256)


def _into_bucket(system: Any, file: Path, path: str, callback: Any, *, replace: bool) -> None:
    if not replace:
        try:
            system.pipe_file(path, file.read_bytes(), mode="create")
        except OSError:  # s3fs reports S3's refusal as an invalid argument
            if not system.exists(path):
                raise
        return
    part = max(_S3_PART_BYTES, file.stat().st_size // _MOST_PARTS)
    options = {"chunksize": part, "max_concurrency": 4} if "s3" in Place.protocols(system) else {}
    system.put_file(str(file), path, callback=callback, **options)


def _into_folder(system: Any, file: Path, path: str, callback: Any, *, replace: bool) -> None:
    from fsspec import AbstractFileSystem

    arriving = f"{dirname(dirname(path))}/arriving/{uuid.uuid4().hex}"
    for each in (arriving, path):
        system.makedirs(dirname(each), exist_ok=True)
    try:
        # The base class's copy reports progress; the local file system's does not.
        AbstractFileSystem.put_file(system, str(file), arriving, callback=callback)
        if not replace and "file" in Place.protocols(system):
            # A link never replaces its target. Not every file system has links.
            with contextlib.suppress(OSError):
                os.link(arriving, path)
        if replace or not system.exists(path):
            system.mv(arriving, path)
    finally:
        with contextlib.suppress(Exception):
            system.rm_file(arriving)


class Faults:
    """Reports and counts the errors of a push or a pull, so that the other items can go on."""

    count = 0

    def add(self, message: str) -> None:
        self.count += 1
        console.error(message)

    @contextlib.contextmanager
    def noted(self, start: str = "") -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except UserError as fault:
            self.add(f"{start}{fault}")


@contextlib.contextmanager
def _shown(title: str, size: int) -> Iterator[Any]:
    """Yield an fsspec callback that shows the progress of a large file's transfer."""
    from fsspec.callbacks import Callback

    if size < _SHOWN_BYTES:
        yield Callback()
        return
    with console.Progress(title, size // 10**6, "MB") as progress:

        def advance(size: int, value: int, **more: object) -> None:
            progress.advance(value // 10**6 - progress.done)

        yield Callback(hooks={"progress": advance})
