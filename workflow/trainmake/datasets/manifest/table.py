"""Parsing a manifest in delimited text, JSON or Parquet into rows of cells."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from posixpath import splitext
from typing import Any, NamedTuple

from trainmake.datasets.files import as_text
from trainmake.errors import UserError

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet")
_SEPARATORS = "\t,;| "
_SAMPLE = 200

Cell = str | list[str]
"""Stripped text, or a list from JSON or Parquet. An empty cell is the empty string."""


class Row(NamedTuple):
    line: int
    cells: list[Cell]

    def text(self, column: int) -> str:
        return str(self.cells[column]) if column < len(self.cells) else ""


def read(data: bytes, name: str, is_file: Callable[[str], bool]) -> list[Row]:
    """Return the non-empty rows. For JSON and Parquet, the first row has the column names."""
    if not data:
        raise UserError(f"{name} is empty.")
    suffix = splitext(name)[1].lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers") or data.startswith(b"PK\3\4"):
        raise UserError(f"{name} is a workbook. Save its sheet as CSV UTF-8.")
    if suffix == ".parquet":
        return _from_records(_parquet(data, name))
    text = as_text(data)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _from_records(_json(text, name))
    return _delimited(text, name, is_file)


def _delimited(text: str, name: str, is_file: Callable[[str], bool]) -> list[Row]:
    def rows(separator: str, *, strict: bool) -> Iterator[Row]:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        start = 1
        try:
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                remark = (
                    cells and cells[0].startswith("#") and (separator == " " or len(cells) == 1)
                )
                if cells and not (remark and not is_file(cells[0])):
                    yield Row(start, [cell.strip() for cell in cells])
                start = reader.line_num + 1
        except csv.Error as fault:
            if strict:
                raise UserError(
                    f"{name}, line {start}: its quotes do not pair up ({fault})."
                ) from None

    def files_set_apart(separator: str) -> tuple[int, int]:
        sample = list(itertools.islice(rows(separator, strict=False), _SAMPLE))
        named = [row for row in sample if any(is_file(str(cell)) for cell in row.cells)]
        return len(named), sum(len(row.cells) > 1 and separator != " " for row in named or sample)

    # Labels may contain any of these, so choose the one that splits off the most file names.
    return list(rows(max(_SEPARATORS, key=files_set_apart), strict=True))


def _json(text: str, name: str) -> Iterator[tuple[int, Any]]:
    whole = text.lstrip().startswith("[")
    for number, line in enumerate([text] if whole else io.StringIO(text, newline=None), 1):
        try:
            if line.strip():
                value = json.loads(line)
                yield from enumerate(value, 1) if whole else [(number, value)]
        except (ValueError, RecursionError) as fault:
            raise UserError(
                f"{name}, line {number}: needs one JSON object a line ({fault}). A labelling tool's export goes under `annotations`."
            ) from None


def _parquet(data: bytes, name: str) -> Iterable[tuple[int, Any]]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise UserError(
            f"{name} needs pyarrow. Install it with `pip install pyarrow` (the `parquet` extra of trainmake)."
        ) from None
    try:
        return enumerate(pyarrow.parquet.read_table(pyarrow.BufferReader(data)).to_pylist(), 1)
    except (pyarrow.ArrowException, OSError) as fault:
        raise UserError(f"{name} is damaged or is not a Parquet file ({fault}).") from None


def _from_records(records: Iterable[tuple[int, Any]]) -> list[Row]:
    keys: dict[str, None] = {}
    rows = []
    for number, record in records:
        fields = record if isinstance(record, dict) else {"": record}
        keys |= dict.fromkeys(fields)
        rows.append(Row(number, [_cell(fields.get(key)) for key in keys]))
    return [Row(0, list(keys)), *rows]


def _cell(value: Any) -> Cell:
    if isinstance(value, list):
        return [str(_cell(each)) for each in value]
    return "" if value is None or value != value else str(value).strip()
