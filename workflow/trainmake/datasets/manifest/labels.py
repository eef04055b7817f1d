"""Parsing a manifest's label cells into each row's classes."""

import ast
import re
from collections.abc import Collection, Sequence

from trainmake.datasets.manifest.columns import Columns
from trainmake.datasets.manifest.table import Cell, Row
from trainmake.datasets.names import tidied
from trainmake.errors import UserError

YES = {"1", "true", "yes", "y", "x"}
NO = {"", "0", "-1", "false", "no", "n"}
NO_VALUE = re.compile(r"n/?a|nan|null|[?-]|#(n/a|\S+[!?])", re.IGNORECASE)
"""What tables and spreadsheets write where a value is missing."""


def is_yes(text: str, place: str) -> bool:
    word = tidied(text).lower()
    if word not in YES | NO:
        raise UserError(f"{place}: needs 1 or 0, and has '{text}'.")
    return word in YES


def cell_of(row: Row, column: int) -> Cell:
    """Return a row's cell, parsing a list that pandas saved as text, such as `['a', 'b']`."""
    cell = row.cells[column] if column < len(row.cells) else ""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        try:
            return [str(each) for each in ast.literal_eval(cell)]
        except (ValueError, SyntaxError, TypeError, RecursionError):
            return cell
    return cell


def classes_in(cell: Cell, separator: str | None) -> list[str]:
    parts = cell if isinstance(cell, list) else cell.split(separator) if separator else [cell]
    return list(dict.fromkeys(tidied(text) for part in parts if (text := part.strip())))


def has_uncertain_marks(rows: Sequence[Row], columns: Columns) -> bool:
    """Whether -1 stands beside 0 or empty cells, and so is not merely how the table writes no."""
    cells = {tidied(text) for n in columns.label for text in {row.text(n) for row in rows}}
    return "-1" in cells and not cells.isdisjoint({"0", ""})


def ticked(
    row: Row, columns: Columns, name: str, uncertain: str | None, placeholders: Collection[str]
) -> list[str] | None:
    """Return a row's classes from a yes/no column for each, or None if the row says that it is unlabelled."""
    unsure = [n for n in columns.label if uncertain and tidied(row.text(n)) == "-1"]
    classes = [
        columns.names[n]
        for n in columns.label
        if is_yes(row.text(n), f"{name}, line {row.line}, column {columns.names[n]}")
        or (uncertain == "present" and n in unsure)
    ]
    real = [each for each in classes if each not in placeholders]
    return None if (classes and not real) or (unsure and uncertain == "unlabelled") else real
