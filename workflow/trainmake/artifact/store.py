"""The store: one folder for each fingerprint, where work survives Snakemake deleting a job's outputs."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.artifact import files, lists, locks
from trainmake.artifact.digest import file_hash, value_hash
from trainmake.artifact.meta import FileFacts, Meta
from trainmake.artifact.packs import OF_LISTS, Packs


@dataclass(frozen=True)
class Results:
    """The folder that stages are published in. This is results/, except during `trainmake check`."""

    root: Path = Path("results")

    @property
    def store(self) -> "Store":
        return Store(self.root / ".store")


@dataclass(frozen=True)
class Store:
    root: Path

    def entry(self, fingerprint: str) -> "Entry":
        return Entry(self, fingerprint)

    def entries(self) -> list["Entry"]:
        names = sorted(path.name for path in self.root.glob("*"))
        return [self.entry(name) for name in names if re.fullmatch("[0-9a-f]{24}", name)]

    @property
    def packs(self) -> Packs:
        return Packs(self.root / "packs")

    def pin(self, *key: object) -> "Pin":
        return Pin(self, value_hash(key))

    @property
    def is_linked(self) -> bool:
        """Whether the store is outside the work folder, where other work folders may share it."""
        return not self.root.resolve().is_relative_to(Path.cwd())

    @property
    def lock_folder(self) -> Path:
        return self.root / "locks"

    def lock(self, name: str, what: str) -> AbstractContextManager[None]:
        """Hold the lock `name`, waiting if need be. `what` names the work in the waiting message."""
        return locks.hold(self.lock_folder / name, what)

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Try to become the only run that works in this store, and yield whether that succeeded."""
        with ExitStack() as held:
            alone = held.enter_context(locks.attempt(self.lock_folder / _RUN))
            if alone:
                with suppress(OSError):  # `gc` must be able to claim a store on a full disk
                    (self.lock_folder / _RUN).write_bytes(os.getcwdb())
                held.enter_context(locks.hold(self.lock_folder / _RUNNING, None))
            yield alone

    def claimant(self) -> str:
        """Return the words for the work folder that claimed the store last."""
        folder = os.fsdecode((self.lock_folder / _RUN).read_bytes())
        if not folder:
            return "this folder, or one that shares its store"
        return "this folder" if folder == os.getcwd() else f"{folder}, which shares this store"

    def is_claimed(self) -> bool:
        """Whether a run holds the store. A second lock is tested, so that testing cannot make `claim` fail."""
        return locks.is_held(self.lock_folder / _RUNNING)

    def has_working_job(self) -> bool:
        """Whether any job holds a lock. A job can outlive a killed `snakemake`, and so the run's claim."""
        others = (path for path in self.lock_folder.iterdir() if path.name not in (_RUN, _RUNNING))
        return any(map(locks.is_held, others))


_RUN, _RUNNING = "run", "running"
_PACKS = "packs.json"


@dataclass(frozen=True)
class Entry:
    """One result's folder in the store. It is finished once it has a meta.json; `work/` holds progress."""

    store: Store
    fingerprint: str

    @property
    def folder(self) -> Path:
        return self.store.root / self.fingerprint

    @property
    def work(self) -> Path:
        return self.folder / "work"

    def meta(self) -> Meta | None:
        meta = Meta.read(self.folder / "meta.json")
        return (
            meta if meta and meta.fingerprint == self.fingerprint and meta.is_consistent() else None
        )

    def lock(self, what: str) -> AbstractContextManager[None]:
        return self.store.lock(self.fingerprint, what)

    def is_locked(self) -> bool:
        return locks.is_held(self.store.lock_folder / self.fingerprint)

    @contextmanager
    def lock_shard(self, shard: int, what: str) -> Iterator[None]:
        """Hold one shard's lock. Shards run in parallel, but none starts while the entry is locked."""
        with ExitStack() as held:
            with self.lock(what):
                held.enter_context(self.store.lock(f"{self.fingerprint}.{shard}", what))
            yield

    def shard_locks(self) -> list[Path]:
        return sorted(self.store.lock_folder.glob(f"{self.fingerprint}.*"))

    def name_packs(self, sizes: Mapping[str, int]) -> None:
        """Say which packs the unfinished entry will have, so that `gc` leaves them."""
        files.write_json(self.work / _PACKS, sizes)

    def packs(self) -> dict[str, int]:
        """Return the size of each pack that the entry has, or will have once it is finished."""
        meta = self.meta()
        return (meta.packs if meta else files.read_json(self.work / _PACKS)) or {}

    def damaged(self, meta: Meta) -> list[Path]:
        """Return the files and packs that do not match their hashes in `meta`. No lock is needed."""
        own = {self.folder / name: facts for name, facts in meta.loose_files.items()}
        packs = [
            self.store.packs.root / name for name in self.store.packs.damaged(meta.packs or ())
        ]
        return [path for path, facts in own.items() if not facts.matches(path)] + packs

    def hash_of(self, meta: Meta, name: str) -> str | None:
        """Return the SHA-256 that one of the entry's files has now, or None if it cannot be read."""
        if meta.lists and name in meta.lists:
            return lists.digest(self.store.packs, meta.lists[name])
        return file_hash(self.folder / name) if (self.folder / name).is_file() else None

    def intact(self) -> Meta | None:
        """Return the record if the entry is finished and every hash matches. No lock is needed."""
        meta = self.meta()
        return meta if meta and not self.damaged(meta) else None

    def intact_or_reopened(self) -> Meta | None:
        """Like `intact`, but mark a damaged entry as unfinished. The caller holds the entry's lock."""
        meta = self.meta()
        if meta is None or not (damaged := self.damaged(meta)):
            return meta
        if meta.packs:
            self.name_packs(meta.packs)
        (self.folder / "meta.json").unlink()
        for path in damaged:
            console.warn(f"{path} is damaged; building it again")
            path.unlink(missing_ok=True)
        return None

    def finish(
        self,
        wanted: Meta,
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
                    found[name.as_posix()] = FileFacts.of(path)
        long = (name for name in found if lists.is_long(self.folder / name))
        kept = {name: self._keep_list(wanted, name) for name in long}
        named = files.read_json(self.work / _PACKS) or {}
        packs = {name: size for name, size in named.items() if not name.endswith(OF_LISTS)}
        for pack in itertools.chain(*kept.values()):
            packs[pack] = (self.store.packs.root / pack).stat().st_size
        stored = {"files": found, "packs": packs or None, "lists": kept or None}
        meta = wanted.model_copy(update=stored | {"summary": dict(summary), "run": dict(run)})
        meta.write(self.folder / "meta.json")
        if not keep_work:
            shutil.rmtree(self.work, ignore_errors=True)
        return meta

    def _keep_list(self, wanted: Meta, name: str) -> list[str]:
        """Move a list into the packs, beside those that the same job made from earlier data."""
        sources = sorted(read.path for read in wanted.inputs.values())
        family = value_hash([wanted.stage, wanted.settings, sources, name])
        names = lists.keep(self.folder / name, self.store.packs, family)
        (self.folder / name).unlink()
        return names

    def remove(self) -> bool:
        """Delete the entry, unless a job is using it."""
        with locks.attempt(self.store.lock_folder / self.fingerprint) as taken:
            if not taken or any(map(locks.is_held, self.shard_locks())):
                return False
            (self.folder / "meta.json").unlink(missing_ok=True)
            if self.folder.exists():
                shutil.rmtree(self.folder)
            return True


@dataclass(frozen=True)
class Pin:
    """A small JSON value kept in the store for later jobs, such as a chosen device or hub revision."""

    store: Store
    name: str

    @property
    def path(self) -> Path:
        return self.store.root / "pins" / f"{self.name}.json"

    def get(self) -> Any:
        return files.read_json(self.path)

    def set(self, value: object) -> None:
        if self.get() != value:
            files.write_json(self.path, value)

    def lock(self) -> AbstractContextManager[None]:
        return self.store.lock(f"pin-{self.name}", "the same settings")
