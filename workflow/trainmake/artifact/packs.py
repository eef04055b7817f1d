"""The store's packs: files of rows or of lists that never change, and that any number of entries may name.

A pack's name is `<family>/<SHA-256>.<suffix>`. One of rows is hashed once, and again only after it changes.
One of a list is small, and is hashed at each use.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename, dirname
from typing import Annotated

from pydantic import Field

from trainmake.artifact import files
from trainmake.artifact.digest import file_hash

_NAME = r"^[0-9a-f]{24}/[0-9a-f]{64}\.(pack|places|base|patch)$"
PackName = Annotated[str, Field(pattern=_NAME)]
ARRAYS = "arrays.json"
"""In a cache's folder, its arrays' shapes and dtypes and a digest of its rows. Fingerprints hold this file's hash."""
OF_LISTS = (".base", ".patch")
_CHECKED = "checked.json"


def hash_of(name: str) -> str:
    return basename(name).partition(".")[0]


@dataclass(frozen=True)
class Packs:
    root: Path

    def listed(self, family: str = "*") -> list[str]:
        names = (f"{path.parent.name}/{path.name}" for path in self.root.glob(f"{family}/*"))
        return sorted(name for name in names if re.match(_NAME, name))

    def damaged(self, names: Iterable[str], *, trusted: bool = False) -> list[str]:
        """Return the packs that are missing, or lack the hash in their name. `trusted` skips the hashing."""
        found = []
        for family, some in itertools.groupby(sorted(names), dirname):
            record = self.root / family / _CHECKED
            checked = files.read_json(record) or {}
            before = dict(checked)
            for name in some:
                seen = self._seen(name)
                if seen and seen == checked.get(hash_of(name)) and not name.endswith(OF_LISTS):
                    continue
                if seen is not None and (trusted or file_hash(self.root / name) == hash_of(name)):
                    checked[hash_of(name)] = seen
                else:
                    found.append(name)
            if checked != before:
                # The record only saves time, and the disk may be read-only.
                with contextlib.suppress(OSError):
                    files.write_json(record, checked)
        return found

    def doubt(self, path: Path) -> None:
        """Have a pack hashed again, since a failing disk changes neither its size nor its times."""
        with contextlib.suppress(OSError):
            path.with_name(_CHECKED).unlink()

    def _seen(self, name: str) -> list[int] | None:
        try:
            status = os.stat(f"{self.root}/{name}")
        except FileNotFoundError:
            return None
        return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    def admit(self, family: str, paths: Collection[Path]) -> None:
        """Move in some files that are known to have the hashes in their names."""
        folder = self.root / family
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            files.sync(path)
            path.replace(folder / path.name)
        files.sync(folder)
        self.damaged((f"{family}/{path.name}" for path in paths), trusted=True)

    def remove(self, names: Iterable[str]) -> None:
        """Delete some packs, and what killed downloads left. No job may be working in the store."""
        for name in names:
            (self.root / name).unlink(missing_ok=True)
        for folder in self.root.glob("*/"):
            files.sweep(folder)
            kept = set(map(hash_of, self.listed(folder.name)))
            checked = files.read_json(folder / _CHECKED) or {}
            if not kept.issuperset(checked):
                with contextlib.suppress(OSError):  # the disk may still be full
                    files.write_json(
                        folder / _CHECKED, {key: checked[key] for key in kept & set(checked)}
                    )
