"""Copying entries between the store and a remote."""

import functools
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from trainmake.artifact import files
from trainmake.artifact.meta import FileFacts, Meta, check_format
from trainmake.artifact.remote import Remote, Unsound
from trainmake.artifact.store import Entry, Pin, Store

R = TypeVar("R", bound=BaseModel)
Files = Mapping[str, FileFacts]
"""Each file's size and hash, by its path inside one folder."""


class Transfer:
    def __init__(self, store: Store, remote: Remote) -> None:
        self.store = store
        self.remote = remote
        self.moved = 0
        """The bytes that were sent or fetched."""

    @functools.cached_property
    def _there(self) -> dict[str, int]:
        return self.remote.sizes("objects")

    def _damaged(self, digest: str) -> Pin:
        """Return the flag that marks a remote file as damaged, so that a push from here replaces the file."""
        return self.store.pin("damaged", self.remote.url, digest)

    def has_all(self, listed: Files) -> bool:
        return all(
            self._there.get(facts.sha256) == facts.bytes and not self._damaged(facts.sha256).get()
            for facts in listed.values()
        )

    def send_files(self, folder: Path, listed: Files) -> None:
        """Upload the listed files that the remote lacks."""
        for name, facts in listed.items():
            if not self.has_all({name: facts}):
                self.remote.put(folder / name, facts, name)
                self._there[facts.sha256] = facts.bytes
                self._damaged(facts.sha256).path.unlink(missing_ok=True)
                self.moved += facts.bytes

    def fetch_files(self, listed: Files, folder: Path, waiting: Path) -> None:
        """Download the listed files into `waiting`, and move them to `folder` once all are intact."""
        _refuse_outside(listed)
        waiting.mkdir(parents=True, exist_ok=True)
        files.sweep(waiting)
        places = {name: waiting / str(number) for number, name in enumerate(listed)}
        for name, facts in listed.items():
            if not facts.matches(places[name]):
                self._get(facts, places[name], name)
        for name, place in places.items():
            files.link(place, folder / name)
        shutil.rmtree(waiting)

    def _get(self, facts: FileFacts, target: Path, title: str) -> None:
        try:
            self.remote.get(facts, target, title)
        except Unsound as fault:
            if fault.digest:
                self._damaged(fault.digest).set(True)
            raise
        self.moved += facts.bytes

    def _fetch_packs(self, entry: Entry, listed: Files) -> None:
        """Download the packs that the store lacks. If one is unsound, a build still finds all the others."""
        entry.name_packs({name: facts.bytes for name, facts in listed.items()})
        faults = []
        for name in self.store.packs.damaged(listed):
            try:
                self._get(listed[name], self.store.packs.root / name, f"packs/{name}")
            except Unsound as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    def meta(self, fingerprint: str) -> Meta | None:
        """Return the record of the remote's finished entry, or None if there is no such entry."""
        name = f"entries/{fingerprint}"
        record = self.remote.read(name)
        if record is None:
            return None
        meta = parsed(Meta, record, name)
        reserved = any(file.partition("/")[0] in ("work", "meta.json") for file in meta.files)
        if meta.fingerprint != fingerprint or not meta.is_consistent() or reserved:
            raise Unsound.record(name)
        return meta

    def has_entry(self, fingerprint: str) -> bool:
        return fingerprint in self.remote.names("entries")

    def recheck(self, listed: Files) -> None:
        """Read the listed files on the remote, and flag those that are damaged, so that they are sent again."""
        for facts in listed.values():
            if facts.sha256 in self._there and not self.remote.is_sound(facts):
                self._damaged(facts.sha256).set(True)

    def send(self, entry: Entry, *, recheck: bool = False) -> bool:
        """Upload a finished entry unless the remote has a complete copy. Return whether it was sent."""
        meta = entry.meta()
        if meta is None:
            return False
        try:
            theirs = self.meta(entry.fingerprint)
        except Unsound:
            theirs = None
        if recheck:
            self.recheck(_objects(meta) | _objects(theirs or meta))
        # A record without a checksum may have lost a letter of a file's name.
        if theirs and self.has_all(_objects(theirs)) and not _is_renamed(theirs.files, meta.files):
            return False
        self.send_files(self.store.packs.root, meta.pack_files)
        self.send_files(entry.folder, meta.loose_files)
        self.remote.write(f"entries/{entry.fingerprint}", meta.model_dump(exclude_none=True))
        return True

    def fetch(self, entry: Entry, required: Collection[str] = ()) -> Meta | None:
        """Download an entry if the remote has it, and return its record. The caller holds the entry's lock."""
        meta = self.meta(entry.fingerprint)
        if meta:
            lacking = [name for name in required if name not in meta.files]
            if lacking:
                raise Unsound(f"entries/{entry.fingerprint}.json on the remote lacks {lacking[0]}")
            _refuse_outside(meta.files)
            if meta.packs:
                self._fetch_packs(entry, meta.pack_files)
            if any(
                entry.hash_of(meta, each) != meta.files[each].sha256 for each in meta.lists or ()
            ):
                raise Unsound.record(f"entries/{entry.fingerprint}")
            self.fetch_files(meta.loose_files, entry.folder, entry.work / "arriving")
            meta.write(entry.folder / "meta.json")
            shutil.rmtree(entry.work)
        return meta


def _refuse_outside(listed: Files) -> None:
    for name in listed:
        parts = PurePosixPath(name).parts
        if not parts or "/".join(parts) != name or ".." in parts or not name.isprintable():
            raise Unsound(f"a record on the remote names a file outside its folder: {name!r}")


def _objects(meta: Meta) -> dict[str, FileFacts]:
    """Return an entry's files and packs by their hashes."""
    return {facts.sha256: facts for facts in (meta.loose_files | meta.pack_files).values()}


def _is_renamed(theirs: Files, ours: Files) -> bool:
    return bool(theirs.keys() - ours.keys() and ours.keys() - theirs.keys())


def parsed(kind: type[R], record: Any, name: str) -> R:
    """Validate a record from the remote, which anyone with write access may have changed."""
    try:
        check_format(record["format"], Path(f"{name}.json on the remote"))
        return kind.model_validate(record)
    except (ValidationError, KeyError, TypeError):
        raise Unsound.record(name) from None
