"""The store: one folder a fingerprint, where work survives Snakemake deleting a job's outputs."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact import files, locks
from trainmake.artifact.digest import value_hash
from trainmake.artifact.meta import FileRecord, Meta
from trainmake.artifact.stage import RESULTS

STORE = RESULTS / ".store"
LOCKS = STORE / "locks"
RUN_LOCK = LOCKS / "run"
"""Held by the one `snakemake` that may work in this folder."""


@dataclass(frozen=True)
class Entry:
    """A result, finished once it has a meta.json. Until then `work/` holds its progress."""

    fingerprint: str

    @property
    def folder(self) -> Path:
        return STORE / self.fingerprint

    @property
    def work(self) -> Path:
        return self.folder / "work"

    def meta(self) -> Meta | None:
        meta = Meta.read(self.folder / "meta.json")
        return (
            meta if meta and meta.fingerprint == self.fingerprint and meta.is_consistent() else None
        )

    def lock(self, what: str) -> AbstractContextManager[None]:
        return locks.hold(LOCKS / self.fingerprint, what)

    @contextmanager
    def lock_shard(self, shard: int, what: str) -> Iterator[None]:
        """Shards work side by side, but none starts while the whole entry is locked."""
        with ExitStack() as held:
            with self.lock(what):
                held.enter_context(locks.hold(LOCKS / f"{self.fingerprint}.{shard}", what))
            yield

    def shard_locks(self) -> list[Path]:
        return sorted(LOCKS.glob(f"{self.fingerprint}.*"))

    def intact(self) -> Meta | None:
        """The record if the entry is finished and every hash holds. A damaged one is reopened."""
        if (meta := self.meta()) is None:
            return None
        for name, record in meta.files.items():
            if not record.matches(self.folder / name):
                console.warn(f"{self.folder / name} is damaged; building it again")
                (self.folder / "meta.json").unlink()
                (self.folder / name).unlink(missing_ok=True)
                return None
        return meta

    def finish(
        self,
        record: Meta,
        summary: Mapping[str, Any],
        run: Mapping[str, Any],
        *,
        keep_work: bool = False,
    ) -> Meta:
        """Record every file outside `work/`, which makes the entry finished."""
        found = {}
        for path in sorted(self.folder.rglob("*")):
            name = path.relative_to(self.folder)
            if name.parts[0] not in ("work", "meta.json") and path.is_file():
                if path.name.startswith("."):
                    path.unlink()
                else:
                    found[name.as_posix()] = FileRecord.of(path)
        meta = record.model_copy(
            update={"files": found, "summary": dict(summary), "run": dict(run)}
        )
        meta.write(self.folder / "meta.json")
        if not keep_work:
            shutil.rmtree(self.work, ignore_errors=True)
        return meta

    def remove(self) -> bool:
        """Delete the entry, unless a job is using it."""
        with locks.attempt(LOCKS / self.fingerprint) as taken:
            if not taken or any(map(locks.is_held, self.shard_locks())):
                return False
            (self.folder / "meta.json").unlink(missing_ok=True)
            shutil.rmtree(self.folder)
            return True


def entries() -> list[Entry]:
    names = sorted(path.name for path in STORE.glob("*"))
    return [Entry(name) for name in names if re.fullmatch("[0-9a-f]{24}", name)]


@dataclass(frozen=True)
class Pin:
    """A choice that is made once and then obeyed: a device, a precision, a hub revision."""

    key: object

    @property
    def path(self) -> Path:
        return STORE / "pins" / f"{value_hash(self.key)}.json"

    def get(self) -> Any:
        return files.read_json(self.path)

    def set(self, value: object) -> None:
        if self.get() != value:
            files.write_json(self.path, value)

    def lock(self) -> AbstractContextManager[None]:
        return locks.hold(LOCKS / f"pin-{self.path.stem}", "the same settings")
