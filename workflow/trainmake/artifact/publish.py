"""Results as users see them: put in place from the store, and checked before a job reads them."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.artifact.stage import Stage
from trainmake.artifact.store import Entry, Pin
from trainmake.errors import UserError

_LINK_BYTES = 1 << 20


def publish(stage: Stage, meta: Meta) -> None:
    """Put a finished entry's files at the stage's target, meta.json last."""
    source, folder = Entry(meta.fingerprint).folder, stage.meta_path.parent
    stage.meta_path.unlink(missing_ok=True)
    if stage.single_file:
        ((name, record),) = meta.files.items()
        files.sweep(folder, glob.escape(stage.path.name))
        _place(source / name, stage.path)
        meta = meta.model_copy(update={"files": {stage.path.name: record}})
    else:
        # Snakemake removes declared outputs only; an earlier result's previews would linger.
        for name in set(files.read_json(folder / ".published") or ()) - set(meta.files):
            (folder / name).unlink(missing_ok=True)
        files.write_json(folder / ".published", list(meta.files))
        for name in meta.files:
            files.sweep((folder / name).parent, glob.escape(Path(name).name))
            _place(source / name, folder / name)
    meta.write(stage.meta_path)


def _place(source: Path, target: Path) -> None:
    # People overwrite weights and exports in place, which through a link would alter the store.
    large_array = source.suffix == ".npy" and source.stat().st_size >= _LINK_BYTES
    (files.link if large_array else files.copy)(source, target)


@dataclass(frozen=True)
class Result:
    """A finished stage's folder and record."""

    folder: Path
    meta: Meta

    @classmethod
    def of(cls, stage: Stage) -> "Result | None":
        meta = Meta.read(stage.meta_path)
        return cls(stage.meta_path.parent, meta) if meta else None

    def file(self, name: str) -> Path:
        """The path of one of its files, known to match the recorded hash."""
        path, record = self.folder / name, self.meta.files[name]
        checked = Pin(["checked", str(path)])
        if path.is_file() and checked.get() == [record.sha256, *_signature(path)]:
            return path
        if not record.matches(path):
            self._restore(name)
        if record.bytes >= _LINK_BYTES:
            checked.set([record.sha256, *_signature(path)])
        return path

    def lines(self, name: str) -> Iterator[Any]:
        return files.read_lines(self.file(name))

    def json(self, name: str) -> Any:
        return files.read_json(self.file(name))

    def _restore(self, name: str) -> None:
        path, stored = self.folder / name, Entry(self.meta.fingerprint).folder / name
        if not self.meta.files[name].matches(stored):
            (self.folder / "meta.json").unlink(missing_ok=True)
            raise UserError(f"{path} is damaged. Run the same command again to rebuild it.")
        console.warn(f"{path} was changed or removed; restoring it from the store")
        _place(stored, path)


def _signature(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
