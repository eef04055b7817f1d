"""Parsing a manifest's label cells into each row's classes."""

import ast
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from trainmake.datasets.manifest.columns import Columns
from trainmake.datasets.manifest.header import plain
from trainmake.datasets.manifest.table import Cell, Row
from trainmake.errors import UserError

YES = {"1", "true", "yes", "y", "x"}
NO = {"", "0", "-1", "false", "no", "n"}
NO_VALUE = re.compile(r"n/?a|nan|null|[?-]|#(n/a|\S+[!?])", re.IGNORECASE)
"""What tables and spreadsheets write where a value is missing."""
_PLURAL = re.compile("(label|tag|target|attribute|genre)(name|id)?s|classes|categories")


def tidied(text: str) -> str:
    """Collapse whitespace, and rewrite a whole number such as `3.0` or `1E+3` as plain digits."""
    text = " ".join(text.split())
    if re.fullmatch(r"-?\d+[.,]00?|-?\d(\.\d+)?[eE]\+\d\d?", text) or (
        text.isdecimal() and not text.isascii()
    ):
        number = Decimal(text.replace(",", "."))
        return str(int(number)) if number == int(number) else text
    return text


def is_json(text: str) -> bool:
    """Whether a cell holds a record, or a list of records, as JSON or Python writes them."""
    return re.match(r"""\[*\s*["']?\{\s*\\?["']\w[^"']*\\?["']\s*:""", text) is not None


def recombine(names: Iterable[str], separator: str) -> bool:
    """Whether the names look like sets of tags: a few words that come back in groups of several sizes."""
    groups = [name.split(separator) for name in set(names)]
    words = [word.strip() for group in groups if len(group) > 1 for word in group]
    return len({len(group) for group in groups}) > 2 and len(words) >= 2 * len(set(words))


def is_yes(text: str, place: str) -> bool:
    word = tidied(text).lower()
    if word not in YES | NO:
        raise UserError(f"{place}: needs 1 or 0, and has '{text}'.")
    return word in YES


def separator_in(cells: Iterable[Cell], column: str) -> str | None:
    """Guess the separator between labels, if any. `tench, Tinca tinca` and `red fox` are one label each."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    for separator in ";|," + " " * bool(_PLURAL.search(plain(column))):
        parts = {
            part.strip() for text in texts if separator in text for part in text.split(separator)
        }
        if parts & texts or (parts and separator in ";|") or recombine(texts, separator):
            return separator
    return None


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


def ticked(rows: Sequence[Row], columns: Columns, name: str) -> list[Cell]:
    """Return each row's ticked classes, for a manifest with a yes/no column for each class."""

    def is_ticked(row: Row, n: int) -> bool:
        return is_yes(row.text(n), f"{name}, line {row.line}, column {columns.names[n]}")

    return [[columns.names[n] for n in columns.label if is_ticked(row, n)] for row in rows]
