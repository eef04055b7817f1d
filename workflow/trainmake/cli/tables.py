"""Aligned columns of text."""

from collections.abc import Mapping, Sequence

from trainmake import console


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns, or nothing at all if there are no rows."""
    if rows:
        lines = [[console.printable(cell) for cell in row] for row in (header, *rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print(*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), "", sep="\n")


def print_records(rows: Sequence[Mapping[str, str]]) -> None:
    """Print the rows as a table, with a column for each key that any row has."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    print_table(header, [[row.get(key, "") for key in header] for row in rows])
