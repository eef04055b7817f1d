"""The suspects that a person has looked at, and found to be rightly labelled."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from trainmake import console
from trainmake.datasets.manifest import table
from trainmake.errors import examples
from trainmake.tables.spreadsheet import from_text


@dataclass(frozen=True)
class Checked:
    pairs: frozenset[tuple[str, str]] = frozenset()
    """Each photo's id, and the label or the problem that was checked. An empty one stands for any."""

    @classmethod
    def read(cls, path: Path, ids: Collection[object]) -> "Checked":
        """Read rows that were copied from suspects.csv, or a list of ids. `ids` has those of the dataset."""
        known = set(map(str, ids))
        data = path.read_bytes()
        rows = table.read(data, str(path), lambda cell: from_text(cell) in known) if data else []
        pairs = {(from_text(row.text(0)), from_text(row.text(1))) for row in rows}
        unknown_ids = sorted({id_ for id_, _ in pairs} - known - {"id"})
        if unknown_ids:
            console.warn(
                f"{len(unknown_ids)} rows of {path.name} name no training photo in their first column: {examples(unknown_ids)}"
            )
        return cls(frozenset(pairs))

    def has(self, id_: object, claim: str) -> bool:
        return (str(id_), claim) in self.pairs or (str(id_), "") in self.pairs
