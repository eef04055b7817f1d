"""One or several numbers for each photo."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trainmake.tables.index import Contents
from trainmake.tables.rows import Rows
from trainmake.targets.base import Findings, Record, Target, TextTable


class ValueTarget(Target):
    """An item's `values` has a number for each name in the layout's `values`, or None where one is missing."""

    key = "values"
    layout_keys = ("values",)
    facts_if_absent = {"values": []}

    @property
    def names(self) -> list[str]:
        return list(self.layout.get("values", ()))

    def definition(self) -> object:
        return self.names

    def canonical(self, record: Record) -> list[float | None]:
        return list(record[self.key])

    def columns(self, records: Sequence[Record]) -> dict[str, Rows]:
        """Return `values` (N,T), with NaN for a missing value."""
        missing = [None] * len(self.names)
        rows = [record.get(self.key, missing) for record in records]
        return {"values": np.array(rows, np.float32).reshape(-1, len(missing))}

    def caption(self, record: Record) -> str:
        return ", ".join(f"{value:.4g}" for value in record[self.key] if value is not None)

    def inspect(self, contents: Contents, root: Path, threads: int) -> Findings:
        given = [item["values"] for item in contents.items if self.has(item)]
        rows = []
        for place, name in enumerate(self.names):
            found = [value for values in given if (value := values[place]) is not None]
            figures = (f"{of(found):.6g}" if found else "" for of in (min, statistics.median, max))
            rows.append([name, str(len(found)), *figures])
        table = TextTable(["value", "photos", "least", "median", "greatest"], rows)
        return Findings([table], {"values": self.names})
