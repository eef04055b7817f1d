"""A tag: a named copy of some exports, with their config and the records of their whole lineage."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from trainmake.artifact import files, records
from trainmake.artifact.meta import FORMAT, FileFacts, Meta, check_format
from trainmake.artifact.remote import Remote, Unsound
from trainmake.artifact.store import Results
from trainmake.artifact.transfer import Transfer, parsed
from trainmake.errors import UserError, nearest

RECORD = "tag.json"
CONFIG = "config.yaml"
NOW = "now"
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"


class Record(BaseModel):
    format: int = FORMAT
    made: str
    exports: list[str]
    files: dict[str, FileFacts]
    lineage: dict[str, Meta]
    """Each ancestor's meta.json as it was when the tag was made, by fingerprint."""
    configs: dict[str, str | None] = {}
    """The file with the config that made each export, or None if that config is not known."""
    notes: list[str] = []
    """What is stale, mixed or missing."""


class Damaged(UserError):
    """A tag's own record cannot be read."""


def read_record(folder: Path) -> Record | None:
    """Return the record of the tag in `folder`, or None if the folder holds no tag."""
    path = folder / RECORD
    if not path.exists():
        return None
    try:
        value: Any = records.opened(path.read_bytes())
        check_format(value["format"], path)
        return Record.model_validate(value)
    except (ValidationError, KeyError, TypeError):
        raise Damaged(_cure(folder, "is damaged")) from None


def _cure(folder: Path, fault: str) -> str:
    return (
        f"{folder / RECORD} {fault}. `trainmake pull {folder.name}` restores it if it was pushed, "
        f"and `trainmake tag {folder.name} --remove` deletes the tag."
    )


@dataclass(frozen=True)
class Tag:
    results: Results
    name: str

    def __post_init__(self) -> None:
        if not _is_name(self.name):
            raise UserError(
                f"'{self.name}' cannot name a tag. Use letters, digits, _, - and dots, and not '{NOW}'."
            )

    @property
    def folder(self) -> Path:
        return self.results.root / "tags" / self.name

    def record(self) -> Record:
        record = read_record(self.folder)
        if record:
            return record
        if self.folder.is_dir():
            raise Damaged(_cure(self.folder, "is missing"))
        others = (tag.name for tag in listed(self.results))
        raise UserError(f"there is no tag '{self.name}'. {nearest(self.name, others)}")

    def make(
        self, record: Record, exports: Mapping[Path, Meta], texts: Mapping[str, bytes]
    ) -> None:
        """Write the tag. `texts` has its other files by name, and `record` is yet to list the files."""
        if self.folder.exists():
            raise UserError(
                f"the tag {self.name} exists, and a tag is never changed. Take another name, or `--remove` it first."
            )
        folder = self._unfinished()
        shutil.rmtree(folder, ignore_errors=True)
        for name, text in texts.items():
            files.write(folder / name, text)
        for path, meta in exports.items():
            files.copy(path, folder / path.name)
            if not meta.files[path.name].matches(folder / path.name):
                raise UserError(f"{path} is not what its record says. Run snakemake to restore it.")
            meta.write(folder / f"{path.name}.meta.json")
        facts = {path.name: FileFacts.of(path) for path in sorted(folder.iterdir())}
        _write(record.model_copy(update={"files": facts}), folder)
        files.rename(folder, self.folder)

    def _unfinished(self) -> Path:
        return self.folder.with_name(f".{self.name}")

    def remove(self) -> None:
        if not self.folder.is_dir():
            self.record()
        with tempfile.TemporaryDirectory(dir=self.folder.parent, prefix=".") as going:
            self.folder.rename(Path(going, self.name))

    def offered(self, remote: Remote) -> Record | None:
        """Return the remote's tag of this name, if any. Raise if it differs from the local tag."""
        name = f"tags/{self.name}"
        value = remote.read(name)
        if value is None:
            return None
        theirs = parsed(Record, value, name)
        fingerprints = all(re.fullmatch("[0-9a-f]{24}", each) for each in theirs.lineage)
        if (
            not fingerprints
            or not set(theirs.exports) <= set(theirs.files)
            or self._is_garbled(theirs)
        ):
            raise Unsound.record(name)
        if self._is_other_than(theirs):
            raise UserError(
                f"the tag {self.name} here is not the remote's. Rename {self.folder}, or remove it."
            )
        return theirs

    def _is_garbled(self, theirs: Record) -> bool:
        """Whether `theirs` is the local record but for a slip, which a record without a checksum may hide."""
        with contextlib.suppress(Damaged):
            ours = read_record(self.folder)
            if ours and ours != theirs and ours.made == theirs.made:
                changed = [
                    name for name, facts in ours.files.items() if theirs.files.get(name) != facts
                ]
                return len(changed) <= 1 and all(
                    f.matches(self.folder / n) for n, f in ours.files.items()
                )
        return False

    def _is_other_than(self, theirs: Record) -> bool:
        """Whether the local tag is another release than `theirs`, and not merely a damaged copy of it."""
        with contextlib.suppress(Damaged):
            ours = read_record(self.folder)
            if ours:
                return ours.files != theirs.files
        # Without its record, an export that its own meta.json vouches for is not damaged.
        metas = filter(None, map(Meta.read, self.folder.glob("*.meta.json")))
        return any(
            facts.matches(self.folder / name) and theirs.files.get(name) != facts
            for meta in metas
            for name, facts in meta.files.items()
        )

    def is_on(self, remote: Remote) -> bool:
        with contextlib.suppress(Unsound):
            return self.offered(remote) is not None
        return False

    def send(self, transfer: Transfer, entries: Collection[str], *, recheck: bool) -> None:
        """Upload the tag's files, and then its record. The caller has sent those of its lineage's `entries` that exist."""
        record, remote = self.record(), transfer.remote
        try:
            is_there, is_damaged = self.offered(remote) is not None, False
        except Unsound:
            is_there, is_damaged = False, True
        for fingerprint, meta in () if is_there else record.lineage.items():
            if fingerprint in entries and transfer.meta(fingerprint) is None:
                raise UserError(
                    f"the tag {self.name} was not sent: its {meta.stage} {fingerprint[:12]} is not in the store."
                )
        if recheck:
            transfer.recheck(record.files)
        transfer.send_files(self.folder, record.files)
        # Someone else may be sending a tag of this name, so look again before and after.
        if not self.is_on(remote):
            remote.write(f"tags/{self.name}", _plain(record), replace=is_damaged)
            self.offered(remote)

    def fetch(self, transfer: Transfer) -> Record:
        """Download the tag, or whichever of its files are damaged or missing here."""
        record = self.offered(transfer.remote)
        if record is None:
            others = (tag.name for tag in offered(self.results, transfer.remote))
            raise UserError(
                f"the remote has no tag '{self.name}'. {nearest(self.name, others)} If there should be one, `trainmake push {self.name}` where it was made."
            )
        folder = self.folder if self.folder.exists() else self._unfinished()
        lacking = {n: facts for n, facts in record.files.items() if not facts.matches(folder / n)}
        transfer.fetch_files(lacking, folder, folder / ".arriving")
        _write(record, folder)
        if folder != self.folder:
            files.rename(folder, self.folder)
        return record


def _plain(record: Record) -> dict[str, Any]:
    return record.model_dump(exclude_none=True)


def _write(record: Record, folder: Path) -> None:
    files.write(folder / RECORD, records.sealed(_plain(record)))


def listed(results: Results) -> list[Tag]:
    """Return the tags here, whole or not."""
    names = sorted({path.parent.name for path in results.root.glob("tags/*/*.json")})
    return [Tag(results, name) for name in names if _is_name(name)]


def lineages(results: Results) -> dict[str, Meta]:
    """Return what every tag came from, also one that was renamed or moved into a subfolder."""
    folders = {path.parent for path in results.root.glob(f"tags/**/{RECORD}")}
    found = [*map(read_record, folders), *(tag.record() for tag in listed(results))]
    return {key: meta for record in filter(None, found) for key, meta in record.lineage.items()}


def offered(results: Results, remote: Remote) -> list[Tag]:
    return [Tag(results, name) for name in remote.names("tags") if _is_name(name)]


def _is_name(text: str) -> bool:
    return re.fullmatch(_NAME, text) is not None and text != NOW
