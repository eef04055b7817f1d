"""The names, sizes and times of a user's files. Planning calls this, so it opens none of them."""

import hashlib
import os
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from trainmake.errors import UserError

Stat = tuple[str, int, int, int]
"""Name inside the folder, size (-1 for a dangling link), modification time, change time."""

_CLUTTER = {
    *("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir", "$recycle.bin"),
    *("lost+found", "system volume information"),
}


@dataclass(frozen=True)
class Listing:
    files: list[Stat]
    hidden: int

    @classmethod
    def from_json(cls, saved: Any) -> "Listing":
        return cls([tuple(stat) for stat in saved["files"]], saved["hidden"])

    def digest(self) -> str:
        return hashlib.sha256(ascii((self.files, self.hidden)).encode()).hexdigest()[:24]


def user_path(text: str) -> Path:
    """Convert a path from the config, which may have `~` or have been written on Windows."""
    path = Path(os.path.expanduser(text))
    if "\\" not in text or os.path.lexists(path):
        return path
    text = text.replace("\\", "/")
    drive = re.match(r"([A-Za-z]):/", text)
    if drive:
        text = f"/mnt/{drive[1].lower()}/{text[3:]}"  # where WSL mounts a drive
    return Path(os.path.expanduser(text))


def stat_of(root: Path, name: str) -> Stat:
    try:
        status = os.stat(f"{root}/{name}" if name else root)
    except (FileNotFoundError, NotADirectoryError):
        return name, -1, 0, 0
    return name, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def scan(root: Path, parts: Iterable[str] = ("",), *, without: Path | None = None) -> Listing:
    """List every visible file under the `parts` of `root`, except in the folder `without`.

    A `root` that is a file is listed under the empty name.
    """
    found: list[Stat] = []
    hidden = 0
    folders: deque[tuple[str, frozenset[tuple[int, int]]]] = deque()
    # Each queued folder carries its ancestors' identities, so that a symlink loop is not followed.
    barred = frozenset([_identity(without.stat())] if without and without.is_dir() else [])
    for part in dict.fromkeys(parts):
        if (root / part).is_dir():
            folders.append((f"{part}/" if part else "", barred))
        elif (root / part).is_file():
            found.append(stat_of(root, part))
    while folders:
        prefix, above = folders.popleft()
        identity = _identity((root / prefix).stat())
        if identity in above:
            continue
        with os.scandir(root / prefix) as children:
            for child in children:
                name = child.name
                if name[0] == "." or name.lower() in _CLUTTER:
                    hidden += 1
                    continue
                try:
                    if child.is_file():
                        status = child.stat()
                        found.append(
                            (prefix + name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                        )
                        continue
                    if child.is_dir():
                        folders.append((f"{prefix}{name}/", above | {identity}))
                        continue
                except OSError:
                    if not child.is_symlink():
                        raise
                found.append((prefix + name, -1, 0, 0))
    found.sort(key=itemgetter(0))
    return Listing([stat for stat, _ in groupby(found)], hidden)  # one part may lie inside another


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def require(text: str, key: str) -> Path:
    """Return the path, or raise if missing. `key` is its config key, or a command's argument in capitals."""
    path = user_path(text)
    if not path.exists():
        advice = "" if key.isupper() else " Correct that key in the config."
        raise UserError(f"{key}: no such file or folder: {path.absolute()}.{advice}")
    return path
