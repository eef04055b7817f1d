"""meta.json: the record of how a result was made."""

import platform
import subprocess
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.digest import file_hash, value_hash
from trainmake.artifact.packs import ARRAYS, PackName, hash_of
from trainmake.errors import UserError

FORMAT = 3
"""The format of what is stored. Every format up to this one can be read."""
Summary = dict[str, Any]
"""The `summary` of a meta.json."""
_LIBRARIES = ("numpy", "torch", "PIL", "cv2", "onnx", "transformers", "sklearn", "h5py")


class FileFacts(BaseModel):
    sha256: str
    bytes: int
    shape: list[int] | None = None
    dtype: str | None = None

    @classmethod
    def of(cls, path: Path) -> "FileFacts":
        facts = cls(sha256=file_hash(path), bytes=path.stat().st_size)
        if path.suffix == ".npy":
            import numpy as np

            array = np.load(path, mmap_mode="r")
            facts.shape = list(array.shape)
            facts.dtype = str(array.dtype)
        return facts

    def matches(self, path: Path) -> bool:
        return (
            path.is_file() and path.stat().st_size == self.bytes and file_hash(path) == self.sha256
        )


class InputFacts(BaseModel):
    path: str
    fingerprint: str
    files: dict[str, str]


class Meta(BaseModel):
    format: int = FORMAT
    stage: str
    version: int
    fingerprint: str
    settings: dict[str, Any]
    inputs: dict[str, InputFacts]
    after: str | None = None
    stamp: str | None = None
    """For a published index or source: a digest of its files' names, sizes and times."""
    files: dict[str, FileFacts] = {}
    packs: dict[PackName, int] | None = None
    """In the store, the size of each pack that holds rows or a list. These depend on the store's history."""
    lists: dict[str, Annotated[list[PackName], Field(min_length=1, max_length=2)]] | None = None
    """In the store, those of `files` that are kept in packs, each with its base and any patch."""
    summary: Summary = {}
    run: dict[str, Any] = {}

    @model_validator(mode="after")
    def _lists_are_its_own(self) -> Self:
        for name, packs in (self.lists or {}).items():
            if name not in self.files or not set(packs).issubset(self.packs or ()):
                raise ValueError(f"the list {name} is not among the files, or lacks a pack")
        return self

    @property
    def is_packed(self) -> bool:
        return ARRAYS in self.files and "rows.jsonl" in self.files

    @property
    def loose_files(self) -> dict[str, FileFacts]:
        """The files that lie in the record's own folder."""
        return {name: facts for name, facts in self.files.items() if name not in (self.lists or ())}

    @property
    def pack_files(self) -> dict[str, FileFacts]:
        sizes = (self.packs or {}).items()
        return {name: FileFacts(sha256=hash_of(name), bytes=size) for name, size in sizes}

    def write(self, path: Path) -> None:
        files.write_json(path, self.model_dump(exclude_none=True))

    @classmethod
    def read(cls, path: Path) -> "Meta | None":
        """Return the record at `path`, or None if the file is absent or damaged."""
        value = files.read_json(path)
        if not isinstance(value, dict):
            return None
        check_format(value.get("format"), path)
        try:
            return cls.model_validate(value)
        except ValidationError:
            return None

    @classmethod
    def begin(
        cls,
        stage: str,
        version: int,
        settings: Mapping[str, Any],
        inputs: Mapping[str, InputFacts],
        after: str | None = None,
    ) -> "Meta":
        """Return the record, with its fingerprint, of a result that is yet to be built."""
        content = {name: read.files for name, read in inputs.items()}
        fingerprint = value_hash([stage, version, settings, content, after])
        record = {"stage": stage, "version": version, "settings": settings, "inputs": inputs}
        return cls.model_validate(record | {"after": after, "fingerprint": fingerprint})

    def is_consistent(self) -> bool:
        """Whether the fingerprint follows from the rest of the record."""
        again = Meta.begin(self.stage, self.version, self.settings, self.inputs, self.after)
        return again.fingerprint == self.fingerprint


def check_format(found: object, path: Path) -> None:
    if isinstance(found, int) and found > FORMAT:
        raise UserError(
            f"{path} has format {found}, and trainmake {__version__} reads formats up to "
            f"{FORMAT}. Upgrade trainmake to open it."
        )


def run_facts(started: datetime, **facts: object) -> dict[str, Any]:
    """Return the `run` section of a meta.json: the software that made the result, and when."""
    versions = {"trainmake": __version__, "python": platform.python_version()}
    versions |= {
        name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules
    }
    now = datetime.now(UTC)
    return {
        "versions": versions,
        "git_commit": _git_commit(),
        **facts,
        "started": started.isoformat(timespec="seconds"),
        "finished": now.isoformat(timespec="seconds"),
        "seconds": round((now - started).total_seconds(), 2),
    }


def _git_commit() -> str | None:
    """Return the git commit of the work folder, or None outside a repository."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        described = subprocess.run(command, capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return described.stdout.strip() or None
