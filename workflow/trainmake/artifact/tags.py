"""A tag: a named copy of some exports, with their config and the records of their whole lineage."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from trainmake.artifact import files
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


def read_record(folder: Path) -> Record | None:
    """Return the record of the tag in `folder`, or None if the folder holds no tag."""
    if not (path := folder / RECORD).exists():
        return None
    try:
        check_format((value := files.read_json(path))["format"], path)
        return Record.model_validate(value)
    except (ValidationError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Pull the tag again, or remove it.") from None


@dataclass(frozen=True)
class Tag:
    results: Results
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name) or self.name == NOW:
            raise UserError(
                f"'{self.name}' cannot name a tag. Use letters, digits, _, - and dots, and not '{NOW}'."
            )

    @property
    def folder(self) -> Path:
        return self.results.root / "tags" / self.name

    def record(self) -> Record:
        if record := read_record(self.folder):
            return record
        others = (tag.name for tag in listed(self.results))
        raise UserError(f"there is no tag '{self.name}'. {nearest(self.name, others)}")

    def make(
        self, made: str, exports: Mapping[Path, Meta], config: bytes, lineage: dict[str, Meta]
    ) -> None:
        if self.folder.exists():
            raise UserError(
                f"the tag {self.name} exists, and a tag is never changed. Take another name, or `--remove` it first."
            )
        folder = self._unfinished()
        shutil.rmtree(folder, ignore_errors=True)
        files.write(folder / CONFIG, config)
        for path, meta in exports.items():
            files.copy(path, folder / path.name)
            if not meta.files[path.name].matches(folder / path.name):
                raise UserError(f"{path} is not what its record says. Run snakemake to restore it.")
            meta.write(folder / f"{path.name}.meta.json")
        facts = {path.name: FileFacts.of(path) for path in sorted(folder.iterdir())}
        names = [path.name for path in exports]
        self._finish(Record(made=made, exports=names, files=facts, lineage=lineage))

    def _unfinished(self) -> Path:
        return self.folder.with_name(f".{self.name}")

    def _finish(self, record: Record) -> None:
        files.write_json(self._unfinished() / RECORD, record.model_dump(exclude_none=True))
        files.rename(self._unfinished(), self.folder)

    def remove(self) -> None:
        if not self.folder.is_dir():
            self.record()
        with tempfile.TemporaryDirectory(dir=self.folder.parent, prefix=".") as going:
            self.folder.rename(Path(going, self.name))

    def offered(self, remote: Remote) -> Record | None:
        """Return the remote's tag of this name, if any. Raise if it differs from the local tag."""
        if (value := remote.read(name := f"tags/{self.name}")) is None:
            return None
        theirs = parsed(Record, value, name)
        fingerprints = all(re.fullmatch("[0-9a-f]{24}", each) for each in theirs.lineage)
        if not fingerprints or not set(theirs.exports) <= set(theirs.files):
            raise Unsound(f"{name}.json on the remote is damaged")
        if (ours := read_record(self.folder)) and ours.files != theirs.files:
            raise UserError(
                f"the tag {self.name} here is not the remote's. Rename {self.folder}, or remove it."
            )
        return theirs

    def send(self, transfer: Transfer, *, again: bool) -> None:
        """Upload the tag's files, and then its record. The caller first sends the lineage's entries."""
        record, remote = self.record(), transfer.remote

        def is_there() -> bool:
            with contextlib.suppress(Unsound):
                return self.offered(remote) is not None
            return False

        if not is_there():
            for fingerprint, meta in record.lineage.items():
                if transfer.meta(fingerprint) is None:
                    raise UserError(
                        f"the tag {self.name} was not sent: its {meta.stage} {fingerprint[:12]} is not in the store."
                    )
        transfer.send_files(self.folder, record.files, again=again)
        # Someone else may be sending a tag of this name, so look again before and after.
        if not is_there():
            remote.write(f"tags/{self.name}", record.model_dump(exclude_none=True))
            self.offered(remote)

    def fetch(self, transfer: Transfer) -> Record:
        if (record := self.offered(transfer.remote)) is None:
            others = (tag.name for tag in offered(self.results, transfer.remote))
            raise UserError(f"the remote has no tag '{self.name}'. {nearest(self.name, others)}")
        if not self.folder.exists():
            transfer.fetch_files(record.files, self._unfinished(), self._unfinished() / ".arriving")
            self._finish(record)
        return record


def listed(results: Results) -> list[Tag]:
    names = sorted(path.parent.name for path in results.root.glob(f"tags/*/{RECORD}"))
    return [Tag(results, name) for name in names if re.fullmatch(_NAME, name)]


def offered(results: Results, remote: Remote) -> list[Tag]:
    names = sorted(name.removesuffix(".json") for name in remote.sizes("tags"))
    return [Tag(results, name) for name in names if re.fullmatch(_NAME, name)]
