"""Finding a manifest's header row, and recognising the usual column names."""

import re
from collections.abc import Collection, Sequence

from trainmake.datasets.manifest.table import Row
from trainmake.datasets.media import is_named_as_media
from trainmake.datasets.names import folded

_USUAL = {
    "file": "(rel(ative)?|full)?(image|img|photo|picture|video)?(file)?(name|path|id|url)?|fname",
    "label": "(label|class|category|target|tag)(name|id|idx|index)?s?|classes|categories",
    "group": "(group|patient|subject|participant|lesion|case|study)(id|name)?"
    "|(person|individual|animal|plant|user|donor|specimen|scene|session|sequence)id",
    "split": "(data)?(split|set|subset|partition)|usage|is(valid|val|train|training|test)",
}
"""A pattern for each role's usual column names, as `plain` normalises them."""
_LOOKED_AT = 300


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", folded(str(name)))


def is_usual(name: object, role: str) -> bool:
    return bool(plain(name) and re.fullmatch(_USUAL[role], plain(name)))


def header_and_body(
    rows: list[Row], files: Sequence[set[str]], wanted: Collection[str]
) -> tuple[Row | None, list[Row]]:
    """Return the header row, if there is one, and the data rows.

    A title may precede the header, and rows that name missing files may follow it. `files` has a
    sample of each column's cells that name files, and `wanted` has the config's column names.
    """
    if rows[0].line == 0:
        return rows[0], rows[1:]
    column = max(range(len(files)), key=lambda n: len(files[n]))
    has_extensions = any(is_named_as_media(name) for found in files for name in found)
    # pandas writes 0, 1 and so on as the header of unnamed columns.
    numbered = [cell for cell in rows[0].cells if cell]
    if has_extensions and len(numbered) > 1 and numbered == list(map(str, range(len(numbered)))):
        return None, rows[1:]

    def known_names(row: Row) -> int:
        return sum(
            plain(cell) in map(plain, wanted) or any(is_usual(cell, role) for role in _USUAL)
            for cell in row.cells
        )

    def is_data(row: Row) -> bool:
        # A lone number at the top is a row count, even if it matches a file such as 7.jpg.
        counts = has_extensions and len(row.cells) == 1 and row.text(0).isdecimal()
        named = any(is_named_as_media(str(cell)) for cell in row.cells)
        return named or (row.text(column) in files[column] and not counts)

    first = next((place for place, row in enumerate(rows) if is_data(row)), 0)
    width = max(len(row.cells) for row in rows[first : first + _LOOKED_AT])
    above = [
        place
        for place in range(first)
        if len(rows[place].cells) >= width or known_names(rows[place]) >= min(width, 2)
    ]
    if above:
        place = max(above, key=lambda place: (known_names(rows[place]), place))
        return rows[place], [row for row in rows[place + 1 :] if row.cells != rows[place].cells]
    if first and column == 0 and len((last := rows[first - 1]).cells) == width - 1 > 2:
        return Row(last.line, ["file", *last.cells]), rows[first:]  # as R and CelebA write it
    return None, rows[first:]
