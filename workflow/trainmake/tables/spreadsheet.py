"""Writing CSV files in which a spreadsheet cannot take a user's text for a formula."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from trainmake.artifact import files

_FORMULA = re.compile(r"(?![+-]?[\d.]+(e[+-]?\d+)?\Z)(\s*[=+\-@]|[\t\r\n'])")


def as_text(value: object) -> object:
    """Put an apostrophe before text that starts like a formula, so that no spreadsheet runs it."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def from_text(cell: str) -> str:
    return cell.removeprefix("'")


def _encoded(row: Iterable[object]) -> bytes:
    # The writer quotes a carriage return only if its own line ending has one.
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(map(as_text, row))
    return f"{line.getvalue()[:-2]}\n".encode(errors="backslashreplace")


def write(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with files.replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(map(_encoded, itertools.chain([header], rows)))


def write_records(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write records that all have the same keys, which become the header."""
    write(path, list(records[0]), (each.values() for each in records))


def append(path: Path, row: Iterable[object]) -> None:
    with path.open("ab") as file:
        file.write(_encoded(row))
