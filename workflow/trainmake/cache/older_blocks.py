"""The blocks in which the first two releases kept an unfinished cache, which become packs."""

import shutil
import zlib
from collections.abc import Sequence

from trainmake.artifact import files
from trainmake.artifact.store import Entry
from trainmake.cache import arrays
from trainmake.cache.pack import Kept
from trainmake.cache.reuse import Found
from trainmake.cache.spec import RowSpec


def migrate(entry: Entry, spec: RowSpec, found: Found, numbers: Sequence[int]) -> None:
    """Turn each sound block among `numbers` into a pack."""
    if not (folder := entry.work / "blocks").exists():
        return
    first, mine = 0, set(numbers)
    for number, block in enumerate(spec.blocks):
        status = files.read_json(folder / f"{number}.json")
        count = sum(reason is None for reason, _ in status["items"]) if status else len(block)
        if status and number in mine:
            parts = _data(entry, spec, number, first, count)
            if list(map(zlib.crc32, parts)) == [status["crc32"][name] for name in spec.arrays]:
                rows = spec.rows_in(arrays.interleaved(parts, count))
                items = zip(spec.keys(number), status["items"], strict=True)
                found.save(
                    (Kept(key, reason, tuple(notes)), b"" if reason else next(rows))
                    for key, (reason, notes) in items
                )
            (folder / f"{number}.rows").unlink(missing_ok=True)
        first += count
    if len(numbers) == len(spec.blocks):
        shutil.rmtree(folder)


def _data(entry: Entry, spec: RowSpec, number: int, first: int, count: int) -> list[bytes]:
    """Return a block's rows of each array: from its own file, or from where a killed join moved them."""
    own, parts = entry.work / "blocks" / f"{number}.rows", list[bytes]()
    for name in spec.arrays:
        path, start = own, sum(map(len, parts))
        if not own.exists():
            path = entry.folder / f"{name}.npy"
            start = arrays.HEADER_BYTES + first * spec.row_bytes(name)
        if not path.exists():
            return []
        with path.open("rb") as file:
            file.seek(start)
            parts.append(file.read(count * spec.row_bytes(name)))
    return parts
