"""Publishing results from the store into results/, and checking their hashes before use."""

import contextlib
import glob
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact import files, lists
from trainmake.artifact.digest import file_hash
from trainmake.artifact.meta import Meta
from trainmake.artifact.store import Entry, Store
from trainmake.errors import UserError

_LARGE_BYTES = 1 << 20
_NAMES = ".published"


def publish(entry: Entry, meta: Meta, meta_path: Path, derived: Iterable[str] = ()) -> None:
    """Put a finished entry's files beside `meta_path`, and then write `meta_path` itself.

    A single-file result takes its name from `meta_path`, which is `<name>.meta.json`. `derived` names
    the files in the folder that other stages make from this result.
    """
    folder = meta_path.parent
    save_edits(meta_path)
    meta_path.unlink(missing_ok=True)
    if meta_path.name == "meta.json":
        # Snakemake removes declared outputs only; an earlier result's previews would linger.
        for name in published_names(folder) - set(meta.files):
            (folder / name).unlink(missing_ok=True)
        for name in derived:
            _remove_if_stale(folder / name, meta)
        files.write_json(folder / _NAMES, list(meta.files))
        for name in meta.files:
            _take(entry, meta, name, folder / name)
    else:
        ((stored, facts),) = meta.files.items()
        name = meta_path.name.removesuffix(".meta.json")
        _take(entry, meta, stored, folder / name)
        meta = meta.model_copy(update={"files": {name: facts}})
    meta.model_copy(update={"packs": None, "lists": None}).write(meta_path)


def save_edits(meta_path: Path) -> None:
    """Keep a copy of each published table that somebody has typed into, before it is replaced."""
    meta = Meta.read(meta_path)
    for name, facts in meta.files.items() if meta else ():
        path = meta_path.parent / name
        if path.suffix == ".csv" and path.is_file() and not facts.matches(path):
            copy = path.with_name(f"{path.stem}.edited-{file_hash(path)[:8]}.csv")
            if not copy.exists():
                files.copy(path, copy)
                console.say(
                    f"{path} has been edited, and will be replaced. Your version is in {copy}"
                )


def _remove_if_stale(derived: Path, origin: Meta) -> None:
    """Remove a file that is not known to come from `origin`, since a script would pair it with the new rows."""
    record = derived.with_name(f"{derived.name}.meta.json")
    meta = Meta.read(record)
    if not meta or origin.fingerprint not in (read.fingerprint for read in meta.inputs.values()):
        derived.unlink(missing_ok=True)
        record.unlink(missing_ok=True)


def published_names(folder: Path) -> set[str]:
    """Return the names last published in a result's folder. Any other files there are the user's."""
    return set(files.read_json(folder / _NAMES) or ())


def _take(entry: Entry, stored: Meta, name: str, target: Path) -> None:
    """Put one of an entry's files at `target`."""
    if not stored.lists or name not in stored.lists:
        return _place(entry.folder / name, target)
    files.sweep(target.parent, glob.escape(target.name))
    with (
        lists.opened(entry.store.packs, stored.lists[name]) as text,
        files.replacing(target) as temporary,
        temporary.open("wb") as file,
    ):
        shutil.copyfileobj(text, file)


def _place(source: Path, target: Path) -> None:
    files.sweep(target.parent, glob.escape(target.name))
    # People overwrite weights and exports in place, which would alter the store through a hard link.
    large_array = source.suffix == ".npy" and source.stat().st_size >= _LARGE_BYTES
    (files.link if large_array else files.copy)(source, target)


@dataclass(frozen=True)
class Result:
    """A finished stage's folder and meta.json, with the store that can restore its files."""

    folder: Path
    meta: Meta
    store: Store

    def is_intact(self, name: str) -> bool:
        """Whether a file has its recorded hash. A large file is hashed again only after it changes."""
        path, facts = self.folder / name, self.meta.files[name]
        if facts.bytes < _LARGE_BYTES or not path.is_file():
            return facts.matches(path)
        status, checked = path.stat(), self.store.pin("checked", str(path.absolute()))
        seen = [facts.sha256, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        if checked.get() == seen:
            return True
        intact = facts.matches(path)
        if intact:
            with contextlib.suppress(OSError):  # only a cache, and the disk may be read-only
                checked.set(seen)
        return intact

    def damaged_packs(self) -> list[str]:
        entry = self.store.entry(self.meta.fingerprint)
        return (
            self.store.packs.damaged(entry.packs()) if self.meta.is_packed and entry.meta() else []
        )

    @property
    def lacks_packs(self) -> bool:
        """Whether this is a cache whose rows went with its store entry."""
        return self.meta.is_packed and not self.store.entry(self.meta.fingerprint).meta()

    def packs(self) -> list[Path]:
        """Return the paths of a cache's packs, sorted by name."""
        if self.lacks_packs or self.damaged_packs():
            raise _damaged(self.folder)
        names = sorted(self.store.entry(self.meta.fingerprint).packs())
        return [self.store.packs.root / name for name in names]

    def file(self, name: str) -> Path:
        """Return the path of a result file, first restoring the file from the store if it is damaged."""
        if not self.is_intact(name):
            self._restore(name)
        return self.folder / name

    def lines(self, name: str) -> Iterator[Any]:
        entry = self.store.entry(self.meta.fingerprint)
        stored = entry.meta() if self.folder == entry.folder else None
        kept = stored.lists.get(name) if stored and stored.lists else None
        if kept and self.store.packs.damaged(kept):
            raise _damaged(self.folder / name)
        with lists.opened(self.store.packs, kept) if kept else self.file(name).open("rb") as text:
            yield from files.lines_of(text)

    def json(self, name: str) -> Any:
        return files.read_json(self.file(name))

    def copy_to_store(self) -> None:
        """Make a store entry of a published result, if that is intact. The caller holds the entry's lock."""
        folder = self.store.entry(self.meta.fingerprint).folder
        if all(map(self.is_intact, self.meta.files)) and not self.meta.is_packed:
            for name in self.meta.files:
                _place(self.folder / name, folder / name)
            self.meta.model_copy(update={"stamp": None}).write(folder / "meta.json")

    def _restore(self, name: str) -> None:
        path, entry = self.folder / name, self.store.entry(self.meta.fingerprint)
        stored = entry.meta() or self.meta
        if entry.hash_of(stored, name) != self.meta.files[name].sha256:
            raise _damaged(path)
        save_edits(self.folder / "meta.json")
        console.warn(f"{path} was changed or removed; restoring it from the store")
        _take(entry, stored, name, path)


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged. Run the same command again to rebuild it.")
