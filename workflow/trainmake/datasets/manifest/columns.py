"""Where a manifest's rows begin, and what each of its columns is."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainmake.data.sheets import spread
from trainmake.datasets.manifest.table import Row
from trainmake.datasets.media import is_named_as_media
from trainmake.datasets.names import folded
from trainmake.datasets.splitting import split_named
from trainmake.errors import UserError, examples, nearest

_USUAL = {
    "file": "(rel(ative)?|full)?(image|img|photo|picture|video)?(file)?(name|path|id|url)?|fname",
    "label": "(label|class|category|target|tag)(name|id|idx|index)?s?|classes|categories|y",
    "group": "(group|patient|subject|participant|lesion|case|study)(id|name)?",
    "split": "(data)?(split|set|subset|partition)|usage|is(valid|val|train|training|test)",
}
"""The names by which columns are known, in small letters and with only letters and digits."""
_OTHER_LABELS = "species|breed|diagnosis|dx"
_SAMPLE = 300


@dataclass
class Columns:
    names: list[str]
    """From the header, or the numbers from 1."""
    file: int
    label: list[int] = field(default_factory=list)
    group: int | None = None
    split: int | None = None
    doubt: str | None = None
    """Why no label column was chosen, though there may be one."""
    guessed: bool = False
    """Whether the label column was taken for want of a better, and not by its name."""

    def unused(self) -> list[int]:
        used = {self.file, *self.label, self.group, self.split}
        return [number for number in range(len(self.names)) if number not in used]

    def describe(self) -> str:
        roles: dict[str, Sequence[int | None]] = {
            "file": [self.file],
            "label": self.label,
            "group": [self.group],
            "split": [self.split],
            "not read": self.unused(),
        }
        listed = {
            role: [self.names[n] for n in found if n is not None] for role, found in roles.items()
        }
        return "; ".join(
            f"{role}: column {examples(names, 8)}" for role, names in listed.items() if names
        )


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", folded(str(name)))


def _is_usual(name: object, role: str) -> bool:
    return bool(plain(name) and re.fullmatch(_USUAL[role], plain(name)))


def understand(
    rows: list[Row], name: str, given: Mapping[Any, Any], is_file: Callable[[str], bool]
) -> tuple[Columns, list[Row]]:
    """The columns, and the rows under the header. `given` is the config's `columns`."""
    sample = [*rows[:_SAMPLE], *(rows[place] for place in spread(len(rows), _SAMPLE))]
    width = max((len(row.cells) for row in sample), default=0)
    files = [{text for row in sample if is_file(text := row.text(n))} for n in range(width)]
    if not any(files):
        shown = examples((" ".join(map(str, row.cells))[:100] for row in rows[:3]), 3) or "nothing"
        raise UserError(f"{name} names no picture that is in `path`. It begins with: {shown}.")
    header, body = _header(rows, files, given)
    names = [
        header.text(n) if header else str(n + 1)
        for n in range(len(header.cells) if header else width)
    ]

    def number(wanted: int | str) -> int:
        for same in (str, plain):
            if len(found := [n for n, each in enumerate(names) if same(each) == same(wanted)]) == 1:
                return found[0]
        if str(wanted).isdecimal() and 0 < int(wanted) <= len(names):
            return int(wanted) - 1
        raise UserError(
            f"{name} has {'several columns' if found else 'no column'} '{wanted}'. {nearest(str(wanted), names)}"
        )

    def file_rank(n: int) -> tuple[bool, bool, bool, int]:
        # Row numbers and class numbers can pass for files such as 7.jpg.
        whole_names = any(map(is_named_as_media, files[n]))
        return bool(files[n]), whole_names, _is_usual(names[n], "file"), len(files[n])

    best = max(range(min(len(names), width)), key=file_rank)
    columns = Columns(names, number(given["file"]) if given.get("file") else best)
    columns.group, columns.split = (
        number(given[key]) if given.get(key) else None for key in ("group", "split")
    )
    if label := given.get("label"):
        columns.label = [number(each) for each in (label if isinstance(label, list) else [label])]
    sample = [body[place] for place in spread(len(body), 10 * _SAMPLE)]
    values = [[row.text(n) for row in sample] for n in range(len(names))]
    _find_the_rest(columns, values, name, given, named=header is not None)
    return columns, body


def _header(
    rows: list[Row], files: Sequence[set[str]], given: Mapping[Any, Any]
) -> tuple[Row | None, list[Row]]:
    """A title may stand above the header, and the rows of missing files below it."""

    def names_a_file(row: Row) -> bool:
        return any(row.text(n) in found for n, found in enumerate(files))

    def known_names(row: Row) -> int:
        wanted = {plain(each) for each in given.values() if isinstance(each, str)}
        return sum(
            plain(cell) in wanted or any(_is_usual(cell, role) for role in _USUAL)
            for cell in row.cells
        )

    if rows[0].line == 0:
        return rows[0], rows[1:]
    # pandas heads nameless columns 0, 1 and so on, and those could be the names of files.
    numbered = [cell for cell in rows[0].cells if cell]
    if (
        len(numbered) > 1
        and numbered == [str(n) for n in range(len(numbered))]
        and any(is_named_as_media(n) for found in files for n in found)
    ):
        return None, rows[1:]
    first = next(
        place
        for place, row in enumerate(rows)
        if names_a_file(row) or any(is_named_as_media(str(cell)) for cell in row.cells)
    )
    width = max(len(row.cells) for row in rows[first : first + _SAMPLE])
    above = [
        place
        for place in range(first)
        if len(rows[place].cells) >= width or known_names(rows[place]) >= min(width, 2)
    ]
    if not above:
        return None, rows[first:]
    place = max(above, key=lambda place: (known_names(rows[place]), place))
    return rows[place], [row for row in rows[place + 1 :] if row.cells != rows[place].cells]


def _find_the_rest(
    columns: Columns, values: list[list[str]], name: str, given: Mapping[Any, Any], *, named: bool
) -> None:
    def usual(role: str) -> list[int]:
        return [n for n in columns.unused() if _is_usual(columns.names[n], role)]

    def holds_splits(n: int) -> bool:
        splits = {split_named(value) for value in values[n] if value}
        return None not in splits and "train" in splits

    def listed(numbers: Sequence[int]) -> str:
        return examples((columns.names[n] for n in numbers), 8)

    if "split" not in given:
        # A column called `dataset` may say which collection a photo came from.
        called = [n for n in usual("split") if plain(columns.names[n]) != "dataset"]
        found = called or [
            n for n in columns.unused() if holds_splits(n) and n not in usual("label")
        ]
        if len(found) > 1:
            raise UserError(
                f"{name}: any of the columns {listed(found)} could give the split. Name one, as in `columns: {{split: {columns.names[found[0]]}}}`."
            )
        columns.split = next(iter(found), None)
    if "group" not in given:
        # The widest of patient, study and lesion keeps the others together too.
        columns.group = min(usual("group"), key=lambda n: len(set(values[n])), default=None)
    if "label" in given:
        return
    rest = [
        n
        for n in columns.unused()
        if columns.names[n] and any(values[n]) and n not in usual("group")
    ]
    called = usual("label") or [
        n for n in rest if re.fullmatch(_OTHER_LABELS, plain(columns.names[n]))
    ]
    # Not a row number, a size or a second name.
    repeating = [n for n in rest if len(set(values[n])) < len(values[n]) or len(values[n]) < 10]
    if called and len(set(zip(*(values[n] for n in called), strict=True))) == min(
        len(set(values[n])) for n in called
    ):
        # Names and numbers of the same classes.
        columns.label = [max(called, key=lambda n: not "".join(values[n]).isdecimal())]
    elif (
        not called
        and len(repeating) > 1
        and all(set(values[n]) <= {"0", "1", "0.0", "1.0"} for n in repeating)
        and named
    ):
        columns.label = repeating
    elif not called and repeating and (len(repeating) == 1 or not named):
        columns.label, columns.guessed = repeating[:1], named or len(repeating) > 1
    elif candidates := called or repeating:
        columns.doubt = f"any of the columns {listed(candidates)} of {name} could be the label. Name one, as in `columns: {{label: {columns.names[candidates[0]]}}}`."
