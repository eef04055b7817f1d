"""Finding a manifest's header row, by where the rows that name files begin."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from trainmake.datasets.manifest.table import Row
from trainmake.datasets.media import is_named_as_media
from trainmake.datasets.names import folded
from trainmake.drawing.sheets import spread
from trainmake.errors import UserError, examples

RoleOf = Callable[[str], str | None]
"""Gives the role of the column with that name, if it knows one. That tells a header from a title above it."""
_LOOKED_AT = 300


class Table(NamedTuple):
    name: str
    titles: list[str]
    """The columns' names from the header, or the numbers from 1 if there is no header."""
    has_header: bool
    rows: list[Row]
    """The rows below the header."""
    files: list[set[str]]
    """For each column, a sample of its cells that name files."""


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", folded(str(name)))


def with_header(
    rows: list[Row], name: str, is_file: Callable[[str], bool], role_of: RoleOf
) -> Table:
    sample = [*rows[:_LOOKED_AT], *(rows[place] for place in spread(len(rows), _LOOKED_AT))]
    width = max((len(row.cells) for row in sample), default=0)
    files = [{text for row in sample if is_file(text := row.text(n))} for n in range(width)]
    if not any(files):
        shown = examples((" ".join(map(str, row.cells))[:100] for row in rows[:3]), 3) or "nothing"
        raise UserError(f"{name} names no picture that is in `path`. It begins with: {shown}.")
    header, body = _header_and_body(rows, files, role_of)
    titles = list(map(str, header.cells if header else range(1, width + 1)))
    return Table(name, titles, header is not None, body, files)


def _header_and_body(
    rows: list[Row], files: Sequence[set[str]], role_of: RoleOf
) -> tuple[Row | None, list[Row]]:
    """A title may precede the header, and rows that name missing files may follow it."""
    if rows[0].line == 0:
        return rows[0], rows[1:]
    column = max(range(len(files)), key=lambda n: len(files[n]))
    has_extensions = any(is_named_as_media(name) for found in files for name in found)
    # pandas writes 0, 1 and so on as the header of unnamed columns.
    numbered = [cell for cell in rows[0].cells if cell]
    if has_extensions and len(numbered) > 1 and numbered == list(map(str, range(len(numbered)))):
        return None, rows[1:]

    def known_names(row: Row) -> int:
        return sum(bool(role_of(str(cell))) for cell in row.cells)

    def is_data(row: Row) -> bool:
        # A lone number at the top is a row count, even if it matches a file such as 7.jpg.
        counts = has_extensions and len(row.cells) == 1 and row.text(0).isdecimal()
        named = any(is_named_as_media(str(cell)) for cell in row.cells)
        return named or (row.text(column) in files[column] and not counts)

    first = next((place for place, row in enumerate(rows) if is_data(row)), 0)
    widths = {len(row.cells) for row in rows[first : first + _LOOKED_AT]}
    last, width = rows[first - 1], max(widths)
    is_one_short = widths == {len(last.cells) + 1} and width > 3
    if first and column == 0 and is_one_short and role_of(last.text(0)) != "file":
        return Row(last.line, ["file", *last.cells]), rows[first:]  # as R and CelebA write it
    above = [
        place
        for place in range(first)
        if len(rows[place].cells) >= width or known_names(rows[place]) >= min(width, 2)
    ]
    if not above:
        return None, rows[first:]
    place = max(above, key=lambda place: (known_names(rows[place]), place))
    return rows[place], [row for row in rows[place + 1 :] if row.cells != rows[place].cells]
