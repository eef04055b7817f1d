"""Row reuse: finding rows in older caches, so that adding one photo costs one decode."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.store import Entry, Store
from trainmake.cache.spec import RowSpec
from trainmake.tables.rows import Outcome, RowFile

KEYS = "keys.jsonl"
"""A file with one line for each item: its key, the reason why it was skipped or null, and its notes."""
Verdict = tuple[str | None, tuple[str, ...]]
"""Why an item is skipped (None if it is kept), and the item's notes."""


class _Stored(NamedTuple):
    arrays: dict[str, RowFile]
    row: int
    reason: str | None
    notes: tuple[str, ...]


class ReusableRows:
    def __init__(self, store: Store, spec: RowSpec, wanted: Iterable[str]) -> None:
        self._found: dict[str, _Stored] = {}
        metas = [(entry, entry.meta()) for entry in store.entries()] if spec.family else []
        family = [
            (meta, entry) for entry, meta in metas if meta and meta.run.get("family") == spec.family
        ]
        missing = set(wanted) if family else set()
        for meta, entry in sorted(family, key=lambda pair: pair[0].run["finished"], reverse=True):
            if not missing:
                break
            ours = meta.run["versions"]["trainmake"] == __version__
            try:
                self._found |= (found := _stored_rows(entry, spec, missing, with_skipped=ours))
                missing.difference_update(found)
            except (FileNotFoundError, ValueError):
                continue  # the entry is damaged or being removed, so its rows are computed instead

    def has(self, keys: Iterable[str]) -> bool:
        return all(key in self._found for key in keys)

    def __bool__(self) -> bool:
        return bool(self._found)

    def verdict(self, key: str) -> Verdict:
        return self._found[key][2:]

    def outcome(self, key: str) -> Outcome:
        arrays, row, reason, notes = self._found[key]
        values = {} if reason else {name: array[[row]][0] for name, array in arrays.items()}
        return Outcome(values, reason, notes)

    def data(self, array: str, keys: Sequence[str]) -> bytes:
        """Return the bytes of the rows of `array` for `keys`. Adjacent rows are read in one call."""
        found = (stored for key in keys if (stored := self._found[key]).reason is None)
        places = ((stored.arrays[array], stored.row - place) for place, stored in enumerate(found))
        parts, done = [], 0
        for (file, shift), run in itertools.groupby(places):
            parts.append(file.span(done + shift, count := len(list(run))))
            done += count
        return b"".join(parts)


def _stored_rows(
    entry: Entry, spec: RowSpec, keys: set[str], *, with_skipped: bool
) -> dict[str, _Stored]:
    """Return the entry's rows for `keys`. Without `with_skipped`, skipped items are left to be tried again."""
    lines = files.read_lines(entry.folder / KEYS)
    if keys.isdisjoint(line[0] for line in lines) or not entry.intact():
        return {}
    # Once open, the files outlive a `gc` of their entry.
    arrays = {name: RowFile.npy(entry.folder / f"{name}.npy") for name in spec.arrays}
    found, row = {}, 0
    for key, reason, notes in files.read_lines(entry.folder / KEYS):
        if key in keys and (with_skipped or reason is None):
            found[key] = _Stored(arrays, row, reason, tuple(notes))
        row += reason is None
    return found
