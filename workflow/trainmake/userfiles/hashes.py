"""Content hashes of a user's files, remembered so that only changed files are read again."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import file_hash, value_hash
from trainmake.artifact.store import Store
from trainmake.compute.pool import many_mapped, shared_out
from trainmake.errors import UserError
from trainmake.userfiles.listing import Stat, stat_of

Hashed = tuple[Stat, str, bool]
"""A file, its hash, and whether it was unchanged once it had been read."""
Reader = Callable[[Sequence[Stat]], Iterator[list[Hashed]]]
"""Hashes some files, and yields them a few at a time."""


def changed(path: Path) -> UserError:
    return UserError(
        f"{path} changed after it was indexed. Run the same command again (without `freeze: true`) to take the change."
    )


class Guard:
    """Detects whether some files have been written to or replaced since the guard was created."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._root = root
        self.stats = [stat_of(root, name) for name in names]

    def check(self) -> None:
        for stat in self.stats:
            if stat_of(self._root, stat[0]) != stat:
                raise changed(self._root / stat[0])


class Hashes:
    """The hashes of the files under one folder.

    They are appended to a journal, so a killed job loses little. Datasets in one folder share a
    journal, and hashes from the journals of parent folders and subfolders are reused too.
    """

    def __init__(self, store: Store, root: Path, threads: int, listed: Iterable[Stat] = ()) -> None:
        """`listed` are files known to be there. They become the keys, so that none is in memory twice."""
        self._store = store
        self._root = root
        self._threads = threads
        # A shared store keys journals by absolute path, since relative ones differ between work folders.
        names = dict.fromkeys([root, root.resolve() if store.is_linked else root])
        journals = [store.root / "hashes" / f"{value_hash(ascii(name))}.jsonl" for name in names]
        self._journal = journals[-1]
        self._known = dict.fromkeys(listed, "")
        self._unlisted: set[Stat] = set()
        self._load()
        self._known.update(line for each in journals[:-1] for line in _read_journal(each))
        self._tidied = False

    def _load(self) -> None:
        self._read_at = stat_of(self._journal, "")
        for stat, digest in _read_journal(self._journal):
            if stat not in self._known:
                self._unlisted.add(stat)
            self._known[stat] = digest

    def of(self, wanted: Sequence[Stat], read: Reader | None = None) -> dict[str, str]:
        """Each file's SHA-256 by its name. `read` hashes the new ones, for a caller that wants their bytes too."""
        if not all(map(self._known.get, wanted)):
            with self._store.lock(f"hashes-{self._journal.stem}", f"the hashes of {self._root}"):
                if not self._tidied:
                    self._tidy(wanted)
                self._hash(
                    [stat for stat in wanted if not self._known.get(stat)], read or self._read
                )
        return {stat[0]: self._known[stat] for stat in wanted}

    @contextmanager
    def verified(self, wanted: Mapping[str, str]) -> Iterator[Guard]:
        """Check that the files have the `wanted` hashes, and raise if any changes during the block."""
        guard = Guard(self._root, wanted)
        found = self.of([stat for stat in guard.stats if stat[1] >= 0])
        for name, digest in wanted.items():
            if found.get(name) != digest:
                raise changed(self._root / name)
        try:
            yield guard
        except Exception:
            guard.check()  # a half-written file looks damaged, so report the change instead
            raise
        guard.check()

    def _tidy(self, wanted: Sequence[Stat]) -> None:
        """Load the hashes in related folders' journals, and drop changed files from this journal."""
        self._tidied = True
        if stat_of(self._journal, "") != self._read_at:
            self._load()
        self._known.update(self._from_neighbours())
        files.write_json(self._journal.with_suffix(".root"), self._place())
        doubtful = self._unlisted.difference(wanted)
        gone = {stat for stat in doubtful if stat != stat_of(self._root, stat[0])}
        if gone or not _ends_a_line(self._journal):
            lines = _read_journal(self._journal)
            kept = ([*stat, digest] for stat, digest in lines if stat not in gone)
            files.write_lines(self._journal, kept)

    def _place(self) -> str:
        """Return the folder's resolved path, made relative if it would move together with the store."""
        real = self._root.resolve()
        moves = real.is_relative_to(Path.cwd()) and not self._store.is_linked
        return str(real.relative_to(Path.cwd()) if moves else real)

    def _from_neighbours(self) -> Iterator[tuple[Stat, str]]:
        ours = os.path.abspath(self._place())
        for note in self._journal.parent.glob("*.root"):
            if note.stem == self._journal.stem or (place := files.read_json(note)) is None:
                continue
            theirs = os.path.abspath(place)
            if os.path.commonpath([ours, theirs]) in (ours, theirs):
                for stat, digest in _read_journal(note.with_suffix(".jsonl")):
                    path = f"{theirs}/{stat[0]}" if stat[0] else theirs
                    if f"{path}/".startswith(f"{ours}/"):
                        yield (path[len(ours) + 1 :], *stat[1:]), digest

    def _read(self, missing: Sequence[Stat]) -> Iterator[list[Hashed]]:
        def hash_some(stats: Iterable[Stat]) -> list[Hashed]:
            return [
                (stat, file_hash(self._root / stat[0]), stat_of(self._root, stat[0]) == stat)
                for stat in stats
            ]

        return many_mapped(hash_some, list(shared_out(missing, self._threads, 64)), self._threads)

    def _hash(self, missing: Sequence[Stat], read: Reader) -> None:
        with (
            self._journal.open("a") as journal,
            console.Progress("hashing", len(missing), "files") as progress,
        ):
            for hashed in read(missing):
                for stat, digest, unchanged in hashed:
                    self._known[stat] = digest
                    if unchanged:  # a file that changed while being hashed is not recorded
                        journal.write(json.dumps([*stat, digest]) + "\n")
                journal.flush()
                progress.advance(len(hashed))


def _read_journal(path: Path) -> Iterator[tuple[Stat, str]]:
    if path.exists():
        with path.open("rb") as file:
            while lines := file.readlines(1 << 18):
                for name, size, modified, altered, digest in _whole(lines):
                    yield (name, size, modified, altered), digest


def _whole(lines: list[bytes]) -> list[Any]:
    """Parse journal lines, skipping any that a killed job left incomplete."""
    try:
        return files.parse_lines(lines)
    except ValueError:
        half = len(lines) // 2
        return _whole(lines[:half]) + _whole(lines[half:]) if half else []


def _ends_a_line(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return True
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() == b"\n"
