"""Finding a manifest's header and the role of each column, from the config or else from its cells."""

from collections.abc import Callable, Sequence
from typing import Any

from trainmake.datasets.manifest.columns import Columns
from trainmake.datasets.manifest.guessing import Guess
from trainmake.datasets.manifest.header import header_and_body, is_usual, plain
from trainmake.datasets.manifest.settings import LabelSettings
from trainmake.datasets.manifest.table import Row
from trainmake.datasets.media import is_named_as_media
from trainmake.drawing.sheets import spread
from trainmake.errors import UserError, examples, nearest

_SAMPLE = 300


def understand(
    rows: list[Row], name: str, settings: LabelSettings, is_file: Callable[[str], bool]
) -> tuple[Columns, list[Row]]:
    """Return the columns' roles and the rows below the header."""
    given: dict[Any, Any] = dict(settings.columns)
    guesses_value = given.get("value") == "auto"
    if guesses_value:
        del given["value"]
    sample = [*rows[:_SAMPLE], *(rows[place] for place in spread(len(rows), _SAMPLE))]
    width = max((len(row.cells) for row in sample), default=0)
    files = [{text for row in sample if is_file(text := row.text(n))} for n in range(width)]
    if not any(files):
        shown = examples((" ".join(map(str, row.cells))[:100] for row in rows[:3]), 3) or "nothing"
        raise UserError(f"{name} names no picture that is in `path`. It begins with: {shown}.")
    wanted = [each for value in given.values() for each in _listed(value) if isinstance(each, str)]
    header, body = header_and_body(rows, files, wanted)
    names = list(map(str, header.cells if header else range(1, width + 1)))
    chosen = {
        role: [_number(each, names, name) for each in _listed(value)]
        for role, value in given.items()
    }
    (file,) = chosen.pop("file", None) or [_file_column(names, files, name)]
    if "file" not in given and all(map(str.isdecimal, files[file])):
        _refuse_row_numbers(names, file, body[:_SAMPLE], name)
    columns = Columns(names, file, given, **chosen)  # type: ignore[arg-type]
    # The first rows lead, since messages show them.
    places = dict.fromkeys([*range(min(len(body), 3)), *spread(len(body), 10 * _SAMPLE)])
    # A line of totals or of units would hide what the columns hold.
    sample = [
        row
        for p in places
        if is_named_as_media(text := (row := body[p]).text(file)) or is_file(text)
    ]
    guess = Guess(columns, [[row.text(n) for row in sample] for n in range(len(names))], name)
    if settings.split_values and "split" not in given:
        columns.split = guess.split(is_numbered=True)
    # Look for per-class columns first: a class called `case` or `set` would pass for a group or split.
    if "label" not in given and header and not (columns.value or guesses_value):
        columns.label = guess.marks(at_least=3)
    if "split" not in given and not columns.split:
        columns.split = guess.split(is_numbered=False)
    if "group" not in given:
        columns.group = guess.groups()
    if guesses_value:
        columns.value = guess.value()
    if "label" not in given and not settings.label_pattern:
        guess.label(has_header=header is not None)
    columns.unread_marks = guess.unread_marks()
    return columns, body


def _refuse_row_numbers(names: list[str], file: int, rows: list[Row], name: str) -> None:
    """Row numbers can match files such as 7.jpg by chance, when the real names match nothing."""
    for number, title in enumerate(names):
        if 2 * sum(is_named_as_media(row.text(number)) for row in rows) > len(rows):
            raise UserError(
                f"{name}: column {title} names pictures that are not in `path`, such as {rows[0].text(number)}. Mend those "
                f"names, or if the numbers in column {names[file]} are the files' names, set `columns: {{file: {file + 1}}}`."
            )


def _listed(value: Any) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if each]


def _number(wanted: int | str, names: list[str], name: str) -> int:
    for same in (str, plain):
        found = [n for n, each in enumerate(names) if same(each) == same(wanted)]
        if len(found) == 1:
            return found[0]
    if str(wanted).isdecimal() and 0 < int(wanted) <= len(names):
        return int(wanted) - 1
    raise UserError(
        f"{name} has {'several columns' if found else 'no column'} '{wanted}'. {nearest(str(wanted), names)}"
    )


def _file_column(names: list[str], files: Sequence[set[str]], name: str) -> int:
    # Row and class numbers can match files such as 7.jpg, so prefer names with an extension.
    ranks = [
        (
            bool(found),
            any(map(is_named_as_media, found)),
            is_usual(title, "file"),
            plain(title) != "id",
            len(found),
        )
        for title, found in zip(names, files, strict=False)
    ]
    best = [number for number, rank in enumerate(ranks) if rank == max(ranks)]
    if len(best) > 1 and not ranks[best[0]][1]:
        raise UserError(
            f"{name}: any of the columns {examples(names[n] for n in best)} could name the files. Name one, as in `columns: {{file: {names[best[0]]}}}`."
        )
    return best[0]
