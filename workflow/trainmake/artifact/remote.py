"""A remote store: a folder, a bucket or any other place that fsspec can name.

Each file is stored in `objects/` under its hash. An entry's JSON record names its files and is
written last, so a reader never sees half an entry, and two writers cannot corrupt each other's work.
"""

import contextlib
import functools
import json
import re
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.meta import FileFacts
from trainmake.errors import UserError

_BUCKETS = {"s3", "gs", "abfs"}
"""Protocols on which an upload is atomic, and there are no folders to make."""
_OPTIONS = {"s3": {"config_kwargs": {"connect_timeout": 5, "retries": {"max_attempts": 0}}}}
_UPLOADS = {"s3": {"chunksize": 16 << 20, "max_concurrency": 4}}
_DOWNLOADS = {"s3": {"max_concurrency": 1}}
"""Download in one stream. With more streams, s3fs holds many whole parts in memory."""
_MOST_PARTS = 9000
_SHOWN_BYTES = 32 << 20


class Unreachable(UserError):
    """The remote cannot be read or written at present."""


class Unsound(UserError):
    """Something on the remote is missing or damaged."""

    def __init__(self, message: str, digest: str | None = None) -> None:
        super().__init__(message)
        self.digest = digest
        """The hash that a damaged file should have had."""


class Remote:
    def __init__(self, url: str) -> None:
        self.url = url

    @functools.cached_property
    def _place(self) -> tuple[Any, str]:
        import fsspec

        scheme = fsspec.utils.get_protocol(self.url)
        try:
            fsspec.get_filesystem_class(scheme)
        except (ImportError, ValueError) as fault:
            advice = "Run `pip install s3fs`" if scheme == "s3" else fault
            raise UserError(f"config: remote: {scheme}:// cannot be opened. {advice}.") from None
        system, root = fsspec.url_to_fs(self.url, **_OPTIONS.get(scheme, {}))
        system.dircache.use_listings_cache = False  # some file systems refuse this as an argument
        if scheme == "file" and not Path(root).parent.is_dir():
            raise NotADirectoryError(f"{Path(root).parent} is not there, or not mounted")
        return system, root.rstrip("/")

    @property
    def _kinds(self) -> set[str]:
        protocol = self._place[0].protocol
        return {protocol} if isinstance(protocol, str) else set(protocol)

    @contextlib.contextmanager
    def _reaching(self, name: str) -> Iterator[tuple[Any, str]]:
        """Yield the file system, and the path of `name` in it."""
        try:
            yield self._place[0], f"{self._place[1]}/{name}"
        except UserError:
            raise
        except Exception as fault:  # each file system's library has its own exception types
            reason = str(fault).strip().partition("\n")[0] or type(fault).__name__
            raise Unreachable(f"the remote {self.url} cannot be used: {reason}") from fault

    def is_empty(self) -> bool:
        with self._reaching("objects") as (system, path):
            return not system.exists(path)

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of each file in a remote folder, by file name."""
        with self._reaching(folder) as (system, path):
            with contextlib.suppress(FileNotFoundError):
                listed = system.ls(path, detail=True)
                return {each["name"].rpartition("/")[2]: each["size"] for each in listed}
            return {}

    def read(self, name: str) -> Any:
        """Return the JSON record called `name`, or None if the remote has no such record."""
        with self._reaching(f"{name}.json") as (system, path):
            try:
                data = system.cat_file(path)
            except FileNotFoundError:
                return None
        try:
            return json.loads(data)
        except ValueError:
            raise Unsound(f"{name}.json on the remote is damaged") from None

    def write(self, name: str, record: object) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "record")).write_text(json.dumps(record, indent=1))
            self._put(path, f"{name}.json", name)

    def put(self, file: Path, facts: FileFacts, title: str) -> None:
        if not facts.matches(file):
            raise UserError(f"{file} is damaged, so it was not sent. Run snakemake to rebuild it.")
        self._put(file, f"objects/{facts.sha256}", title)

    def _put(self, file: Path, name: str, title: str) -> None:
        from fsspec import AbstractFileSystem

        size = file.stat().st_size
        with self._reaching(name) as (system, path), _shown(f"sending {title}", size) as callback:
            if bucket := next(iter(self._kinds & _BUCKETS), None):
                options = dict(_UPLOADS.get(bucket, {}))
                if options:
                    options["chunksize"] = max(options["chunksize"], size // _MOST_PARTS)
                system.put_file(str(file), path, callback=callback, **options)
                return
            arriving = f"{self._place[1]}/arriving/{uuid.uuid4().hex}"
            for each in (arriving, path):
                system.makedirs(each.rpartition("/")[0], exist_ok=True)
            try:
                # The base class's copy reports progress; the local file system's does not.
                AbstractFileSystem.put_file(system, str(file), arriving, callback=callback)
                system.mv(arriving, path)
            except BaseException:
                with contextlib.suppress(Exception):
                    system.rm_file(arriving)
                raise

    def get(self, facts: FileFacts, target: Path, title: str) -> None:
        """Download a file. `target` appears only if the download has the size and hash in `facts`."""
        from fsspec import AbstractFileSystem

        if not re.fullmatch("[0-9a-f]{64}", facts.sha256):
            raise Unsound(f"the record of {title} on the remote is damaged")
        files.require_room(target.parent, facts.bytes, title)
        with files.replacing(target) as arriving:
            with self._reaching(f"objects/{facts.sha256}") as (system, path):
                if not system.exists(path):
                    raise Unsound(f"{title} is missing from the remote")
                if system.size(path) == facts.bytes:
                    options = next((_DOWNLOADS[k] for k in self._kinds & _DOWNLOADS.keys()), {})
                    copy = functools.partial(system.get_file, **options)
                    if "file" in self._kinds:
                        copy = functools.partial(AbstractFileSystem.get_file, system)
                    with _shown(f"fetching {title}", facts.bytes) as callback:
                        copy(path, str(arriving), callback=callback)
            if not facts.matches(arriving):
                raise Unsound(f"{title} on the remote is damaged", facts.sha256)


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
