"""Writing CSV files in which a spreadsheet cannot take a user's text for a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from trainmake.artifact import files

_FORMULA = re.compile(r"(?![+-]?[\d.]+(e[+-]?\d+)?\Z)(\s*[=+\-@]|[\t\r\n'])")


def as_text(value: object) -> object:
    """Put an apostrophe before text that starts like a formula, so that no spreadsheet runs it."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def from_text(cell: str) -> str:
    return cell.removeprefix("'")


def _encoded(rows: Iterable[Iterable[object]]) -> bytes:
    lines = []
    for row in rows:
        # The writer quotes a carriage return only if its own line ending has one.
        csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(map(as_text, row))
        lines.append(f"{line.getvalue()[:-2]}\n")
    return "".join(lines).encode(errors="backslashreplace")


def write(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    files.write(path, _encoded((header, *rows)))


def append(path: Path, row: Iterable[object]) -> None:
    with path.open("ab") as file:
        file.write(_encoded([row]))
