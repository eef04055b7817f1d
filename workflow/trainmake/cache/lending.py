"""Rows that an earlier cache already holds, so that one new photo costs one decode."""

from collections.abc import Iterable

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.store import Store
from trainmake.cache.spec import RowSpec
from trainmake.data.rows import Outcome, RowFile

KEYS = "keys.jsonl"
"""A line an item: its key, the reason why it was skipped or null, and its notes."""


class Lender:
    def __init__(self, store: Store, spec: RowSpec, wanted: Iterable[range]) -> None:
        self._found: dict[str, tuple[dict[str, RowFile], int, str | None, tuple[str, ...]]] = {}
        metas = [(entry, entry.meta()) for entry in store.entries()] if spec.family else []
        family = [
            (meta, entry) for entry, meta in metas if meta and meta.run.get("family") == spec.family
        ]
        missing = {key for batch in wanted for key in spec.keys(batch)} if family else set()
        for meta, entry in sorted(family, key=lambda pair: pair[0].run["finished"], reverse=True):
            if not missing:
                break
            # What another release had to skip, this one may be able to read.
            ours = meta.run["versions"]["trainmake"] == __version__
            try:
                if (
                    missing.isdisjoint(line[0] for line in files.read_lines(entry.folder / KEYS))
                    or not entry.intact()
                ):
                    continue
                # Once open, the files outlive a `gc` of their entry.
                arrays = {name: RowFile.npy(entry.folder / f"{name}.npy") for name in spec.arrays}
                row = 0
                for key, reason, notes in files.read_lines(entry.folder / KEYS):
                    if key in missing and (ours or reason is None):
                        missing.remove(key)
                        self._found[key] = (arrays, row, reason, tuple(notes))
                    row += reason is None
            except (FileNotFoundError, ValueError):
                continue  # damaged or being removed: its rows are computed instead

    def has(self, keys: Iterable[str]) -> bool:
        return all(key in self._found for key in keys)

    def __bool__(self) -> bool:
        return bool(self._found)

    def lend(self, key: str) -> Outcome:
        arrays, row, reason, notes = self._found[key]
        return Outcome(
            {} if reason else {name: array[[row]][0] for name, array in arrays.items()},
            reason,
            notes,
        )
