"""The role of each of a table's columns, from the config or else from its names and its cells."""

from collections.abc import Callable, Mapping
from typing import Any

from trainmake.datasets.manifest.columns import positions
from trainmake.datasets.manifest.header import Table, plain
from trainmake.datasets.media import is_named_as_media
from trainmake.datasets.survey import words
from trainmake.datasets.survey.guessing import Guess, Guessed, is_usual
from trainmake.drawing.sheets import spread
from trainmake.errors import UserError, examples

_SAMPLE = 300


def usual_role(title: str) -> str | None:
    return next((role for role in words.COLUMNS if is_usual(title, role)), None)


def guess_columns(
    table: Table,
    named: Mapping[str, Any],
    is_file: Callable[[str], bool],
    *,
    has_split_values: bool = False,
    needs_label: bool = True,
) -> Guessed:
    """`named` is the config's `columns`."""
    guesses_value = named.get("value") == "auto"
    given = {role: value for role, value in named.items() if role != "value" or not guesses_value}
    chosen, body = positions(given, table), table.rows
    (file,) = chosen.pop("file", None) or [_file_column(table)]
    if "file" not in given and all(map(str.isdecimal, table.files[file])):
        _refuse_row_numbers(table, file)
    columns = Guessed(table.titles, file, **chosen, given=given)  # type: ignore[arg-type]
    # The first rows lead, since messages show them.
    places = dict.fromkeys([*range(min(len(body), 3)), *spread(len(body), 10 * _SAMPLE)])
    # A line of totals or of units would hide what the columns hold.
    sample = [
        row
        for row in map(body.__getitem__, places)
        if is_named_as_media(row.text(file)) or is_file(row.text(file))
    ]
    guess = Guess(
        columns, [[row.text(n) for row in sample] for n in range(len(table.titles))], table.name
    )
    if has_split_values and "split" not in given:
        columns.split = guess.split(is_numbered=True)
    # Look for per-class columns first: a class called `case` or `set` would pass for a group or split.
    if "label" not in given and table.has_header and not (columns.value or guesses_value):
        columns.label = guess.marks(at_least=3)
    if "split" not in given and not columns.split:
        columns.split = guess.split(is_numbered=False)
    if "group" not in given:
        columns.group = guess.groups()
    if guesses_value:
        columns.value = guess.value()
    if "label" not in given and needs_label:
        guess.label(has_header=table.has_header)
    columns.unread_marks = guess.unread_marks()
    return columns


def _refuse_row_numbers(table: Table, file: int) -> None:
    """Row numbers can match files such as 7.jpg by chance, when the real names match nothing."""
    rows = table.rows[:_SAMPLE]
    for number, title in enumerate(table.titles):
        if 2 * sum(is_named_as_media(row.text(number)) for row in rows) > len(rows):
            raise UserError(
                f"{table.name}: column {title} names pictures that are not in `path`, such as {rows[0].text(number)}. Mend those "
                f"names, or if the numbers in column {table.titles[file]} are the files' names, set `columns: {{file: {file + 1}}}`."
            )


def _file_column(table: Table) -> int:
    # Row and class numbers can match files such as 7.jpg, so prefer names with an extension.
    names = table.titles
    ranks = [
        (
            bool(found),
            any(map(is_named_as_media, found)),
            is_usual(title, "file"),
            plain(title) != "id",
            len(found),
        )
        for title, found in zip(names, table.files, strict=False)
    ]
    best = [number for number, rank in enumerate(ranks) if rank == max(ranks)]
    if len(best) > 1 and not ranks[best[0]][1]:
        raise UserError(
            f"{table.name}: any of the columns {examples(names[n] for n in best)} could name the files. Name one, as in `columns: {{file: {names[best[0]]}}}`."
        )
    return best[0]
