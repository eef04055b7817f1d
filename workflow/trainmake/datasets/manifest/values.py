"""Parsing a manifest's value cells into numbers, with either a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

from trainmake.datasets.manifest.columns import Columns
from trainmake.datasets.manifest.labels import NO_VALUE
from trainmake.datasets.manifest.table import Row
from trainmake.errors import UserError

_LARGEST = 1e18
"""Networks compute in float32, in which the square of a larger number is not finite."""
_SPELLINGS = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other}' ]\d{{3}})+)(\{mark}\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}
"""A number's pattern for each decimal mark. The other mark may separate thousands."""


def read(rows: Sequence[Row], columns: Columns, name: str) -> list[list[float | None]]:
    """Return each row's numbers, with None for a missing value."""
    by_column = [_column(rows, n, name, columns.names[n]) for n in columns.value]
    return [[column[place] for column in by_column] for place in range(len(rows))]


def _number(text: str, mark: str) -> float | None:
    if not _SPELLINGS[mark].fullmatch(text) or not re.match(r"[^eE]*\d", text):
        return None
    return float(re.sub(rf"[^\d+\-eE\{mark}]", "", text).replace(mark, "."))


def _column(rows: Sequence[Row], number: int, name: str, title: str) -> list[float | None]:
    """Parse one column's numbers, which must all use the same decimal mark."""
    texts = [" ".join(row.text(number).split()).replace("−", "-").replace("’", "'") for row in rows]
    lines = {text: row.line for text, row in zip(texts[::-1], rows[::-1], strict=True)}
    filled = [text for text in dict.fromkeys(texts) if text and not NO_VALUE.fullmatch(text)]
    points, commas = ({text: _number(text, mark) for text in filled} for mark in ".,")
    found = min(points, commas, key=lambda reading: list(reading.values()).count(None))

    def fault(text: str, problem: str) -> UserError:
        return UserError(f"{name}, line {lines[text]}, column {title}: '{text}' {problem}.")

    for text, value in found.items():
        if value is None and (points[text], commas[text]) != (None, None):
            raise fault(text, "has another decimal mark than the rest of the column")
        if value is None:
            raise fault(text, "is no number. Leave units out, and a missing value's cell empty")
        if abs(value) > _LARGEST:
            raise fault(text, f"is beyond {_LARGEST:g}. Give the column in a larger unit")
    if None not in commas.values():
        for text in (text for text in filled if "," in text and found[text] != commas[text]):
            raise fault(
                text,
                f"could be {commas[text]:g} or {points[text]:g}. Save the numbers with a decimal point, and no separator of thousands",
            )
    return list(map(found.get, texts))
