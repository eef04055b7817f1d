"""Deciding which of a manifest's columns hold the file, label, values, group and split."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainmake.datasets.manifest.header import header_and_body, is_usual, plain
from trainmake.datasets.manifest.table import Row
from trainmake.datasets.media import is_named_as_media
from trainmake.datasets.splitting import split_named
from trainmake.drawing.sheets import spread
from trainmake.errors import UserError, examples, nearest

YES = {"1", "1.0", "true", "yes", "y", "x"}
NO = {"", "0", "0.0", "-1", "false", "no", "n"}
_OTHER_LABELS = "species|breed|diagnosis|dx"
_SAMPLE = 300


@dataclass
class Columns:
    names: list[str]
    """The column names from the header, or the numbers from 1 if there is no header."""
    file: int
    label: list[int] = field(default_factory=list)
    """The label column, or a yes/no column for each class."""
    group: list[int] = field(default_factory=list)
    """The group columns. A row takes its group from the first of these that is not empty."""
    split: list[int] = field(default_factory=list)
    value: list[int] = field(default_factory=list)
    """The columns of numeric targets. They are never guessed, only named in the config."""
    doubt: str | None = None
    """Why no label column was chosen, though there may be one."""
    guessed: bool = False
    """Whether the label column was guessed from its values, and not recognised by its name."""

    def unused(self) -> list[int]:
        used = {self.file, *self.label, *self.group, *self.split, *self.value}
        return [number for number in range(len(self.names)) if number not in used]

    def listed(self, numbers: Sequence[int]) -> str:
        return examples((self.names[number] for number in numbers), 8)

    def describe(self) -> str:
        roles = {
            "file": [self.file],
            "label": self.label,
            "value": self.value,
            "group": self.group,
            "split": self.split,
            "not read": self.unused(),
        }
        return "; ".join(
            f"{role}: column {self.listed(found)}" for role, found in roles.items() if found
        )


def understand(
    rows: list[Row], name: str, given: Mapping[Any, Any], is_file: Callable[[str], bool]
) -> tuple[Columns, list[Row]]:
    """Return the columns' roles and the rows below the header. `given` is the config's `columns`."""
    sample = [*rows[:_SAMPLE], *(rows[place] for place in spread(len(rows), _SAMPLE))]
    width = max((len(row.cells) for row in sample), default=0)
    files = [{text for row in sample if is_file(text := row.text(n))} for n in range(width)]
    if not any(files):
        shown = examples((" ".join(map(str, row.cells))[:100] for row in rows[:3]), 3) or "nothing"
        raise UserError(f"{name} names no picture that is in `path`. It begins with: {shown}.")
    wanted = [
        each for each in (*given.values(), *_listed(given.get("value"))) if isinstance(each, str)
    ]
    header, body = header_and_body(rows, files, wanted)
    names = list(map(str, header.cells if header else range(1, width + 1)))
    chosen = {
        role: [_number(each, names, name) for each in _listed(value)]
        for role, value in given.items()
    }
    (file,) = chosen.pop("file", None) or [_file_column(names, files, name)]
    roles = {role: chosen.get(role, []) for role in ("label", "group", "split", "value")}
    columns = Columns(names, file, **roles)  # type: ignore[arg-type]
    sample = [body[place] for place in spread(len(body), 10 * _SAMPLE)]
    guess = _Guess(columns, [[row.text(n) for row in sample] for n in range(len(names))], name)
    # Look for per-class columns first: a class called `case` or `set` would pass for a group or split.
    if "label" not in given and header:
        columns.label = guess.one_for_each_class(at_least=3)
    if "split" not in given:
        columns.split = guess.split()
    if "group" not in given:
        columns.group = guess.groups()
    if "label" not in given and not columns.label:
        guess.label(named=header is not None)
    return columns, body


def _listed(value: Any) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if each]


def _number(wanted: int | str, names: list[str], name: str) -> int:
    for same in (str, plain):
        if len(found := [n for n, each in enumerate(names) if same(each) == same(wanted)]) == 1:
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


@dataclass
class _Guess:
    """Guesses roles for the unassigned columns, from their names and a sample of their values."""

    columns: Columns
    values: list[list[str]]
    name: str

    def _called(self, role: str) -> list[int]:
        return [n for n in self.columns.unused() if is_usual(self.columns.names[n], role)]

    def _kinds(self, number: int) -> int:
        return len(set(self.values[number]))

    def one_for_each_class(self, at_least: int) -> list[int]:
        names = self.columns.names
        ticks = [
            n
            for n in self.columns.unused()
            if any(self.values[n]) and {value.lower() for value in self.values[n]} <= YES | NO
            if not (is_usual(names[n], "split") and plain(names[n]).startswith("is"))
        ]
        named = self._called("label") or [
            n for n in self.columns.unused() if re.fullmatch(_OTHER_LABELS, plain(names[n]))
        ]
        return ticks if len(ticks) >= at_least and not named else []

    def split(self) -> list[int]:
        def holds_splits(number: int) -> bool:
            splits = {split_named(value) for value in self.values[number] if value}
            return None not in splits and "train" in splits and number not in self._called("label")

        columns = self.columns
        # A column called `dataset` may say which collection a photo came from.
        called = [n for n in self._called("split") if plain(columns.names[n]) != "dataset"]
        if len(found := called or list(filter(holds_splits, columns.unused()))) > 1:
            raise UserError(
                f"{self.name}: any of the columns {columns.listed(found)} could give the split. Name one, as in `columns: {{split: {columns.names[found[0]]}}}`."
            )
        return found

    def groups(self) -> list[int]:
        """Return the group columns, coarsest first: grouping by patient also keeps studies together."""

        def rows_in_each(number: int) -> float:
            filled = [value for value in self.values[number] if value]
            return len(filled) / max(len(set(filled)), 1)

        return sorted(self._called("group"), key=rows_in_each, reverse=True)

    def label(self, *, named: bool) -> None:
        columns, values = self.columns, self.values
        rest = [n for n in columns.unused() if columns.names[n] and any(values[n])]
        called = self._called("label") or [
            n for n in rest if re.fullmatch(_OTHER_LABELS, plain(columns.names[n]))
        ]
        # Labels repeat, unlike row numbers, file sizes or a second file name.
        repeating = [n for n in rest if self._kinds(n) < len(values[n]) or len(values[n]) < 10]
        together = set(zip(*(values[n] for n in called), strict=True))
        if columns.value and not called:
            return  # with value columns, a label column is recognised only by its name
        if called and len(together) == min(map(self._kinds, called)):
            # The columns give the same classes, so prefer names to numbers.
            columns.label = [max(called, key=lambda n: not "".join(values[n]).isdecimal())]
        elif named and not called and repeating == self.one_for_each_class(at_least=2) != []:
            columns.label = repeating
        elif not called and repeating and (len(repeating) == 1 or not named):
            columns.label = repeating[:1]
            columns.guessed = named or len(repeating) > 1
        elif candidates := called or repeating:
            columns.doubt = (
                f"any of the columns {columns.listed(candidates)} of {self.name} could be the label. Name one, "
                f"as in `columns: {{label: {columns.names[candidates[0]]}}}`, or list a column for each class."
            )
