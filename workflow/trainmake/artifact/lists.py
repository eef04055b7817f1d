"""Long lists in the store, each kept as a base and a patch, so that new items cost only their own lines.

A base is a `.jsonl` file as one Zstandard frame. A patch is a frame that has the base's text as its
prefix, as `zstd --patch-from` makes it. Both are packs, which any number of entries may name.
A base serves only while the list has all of its items, so a name or a label that was removed is never pushed.
"""

import io
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from trainmake.artifact import files
from trainmake.artifact.digest import file_hash, stream_hash
from trainmake.artifact.packs import Packs

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LONG_BYTES = 1 << 20
_LONGEST_REACH = 30
"""In bits, how far back a patch may look. That is about eight million items."""
_PLACING = re.compile(rb', "(?:split|scene|twin)": (?:"(?:[^"\\]|\\.)*"|\d+)')
"""The keys that a new photo can change in its near copies' lines. An earlier value of theirs is no secret."""


def is_long(path: Path) -> bool:
    return path.suffix == ".jsonl" and path.stat().st_size >= LONG_BYTES


def keep(path: Path, packs: Packs, family: str) -> list[str]:
    """Add a list to a family of packs, and return the names of its base and any patch."""
    bases = [name for name in packs.listed(family) if name.endswith(".base")]
    bases.sort(key=lambda name: (packs.root / name).stat().st_mtime_ns, reverse=True)
    base = next((packs.root / name for name in bases if not packs.damaged([name])), None)
    if base and _only_adds(path, base):
        patch = _compressed(path, packs.root / family, base)
        if 4 * patch.stat().st_size < base.stat().st_size:
            return [f"{family}/{base.name}", _named(patch, ".patch")]
        patch.unlink()
    return [_named(_compressed(path, packs.root / family), ".base")]


def _only_adds(path: Path, base: Path) -> bool:
    def is_same(old: bytes, new: bytes) -> bool:
        return old == new or _PLACING.sub(b"", old) == _PLACING.sub(b"", new)

    with path.open("rb") as later, io.BufferedReader(zstd.ZstdFile(base)) as earlier:
        # Each search goes on from where the last one ended.
        return all(any(is_same(old, new) for new in later) for old in earlier)


def opened(packs: Packs, names: Sequence[str]) -> zstd.ZstdFile:
    """Open the list whose packs `keep` named."""
    *bases, last = (packs.root / name for name in names)
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LONGEST_REACH}
    return zstd.ZstdFile(last, options=options, zstd_dict=_prefix(*bases) if bases else None)


def digest(packs: Packs, names: Sequence[str]) -> str | None:
    """Return the SHA-256 of a list's text, or None if its packs give none."""
    try:
        with opened(packs, names) as text:
            return stream_hash(text)
    except (zstd.ZstdError, EOFError, FileNotFoundError, ValueError):
        return None


def _prefix(base: Path) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(zstd.decompress(base.read_bytes()), is_raw=True).as_prefix


def _compressed(path: Path, folder: Path, base: Path | None = None) -> Path:
    """Return a temporary file in `folder`."""
    parameter = zstd.CompressionParameter
    options: dict[int, int] = {parameter.compression_level: 1}
    if base:
        reach = min((2 * path.stat().st_size).bit_length(), _LONGEST_REACH)
        options |= {parameter.window_log: reach, parameter.enable_long_distance_matching: True}
    target, prefix = files.temporary_for(folder / "list"), _prefix(base) if base else None
    with (
        path.open("rb") as text,
        zstd.ZstdFile(target, "w", options=options, zstd_dict=prefix) as frame,
    ):
        shutil.copyfileobj(text, frame)
    return target


def _named(frame: Path, suffix: str) -> str:
    pack = frame.with_name(file_hash(frame) + suffix)
    files.rename(frame, pack)
    return f"{pack.parent.name}/{pack.name}"
