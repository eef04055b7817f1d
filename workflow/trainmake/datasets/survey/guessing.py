"""Choosing roles for the manifest columns that the config does not name.

A reading is taken only if no other is plausible. Otherwise `Guessed.doubt` shows each reading.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trainmake.datasets.lines import as_yaml
from trainmake.datasets.manifest.columns import Columns
from trainmake.datasets.manifest.header import plain
from trainmake.datasets.manifest.labels import NO, YES
from trainmake.datasets.names import tidied
from trainmake.datasets.survey.words import COLUMNS, OTHER_LABEL_COLUMNS, split_named
from trainmake.errors import UserError, examples

_ID = r"|unnamed.*|(.*[\W_])?(id|idx|index|fold)"
_FEW_ROWS = 10
"""A table with fewer rows cannot show whether a column's values repeat."""
_SHOWN_READINGS = 6


def is_usual(name: object, role: str) -> bool:
    return bool(plain(name) and re.fullmatch(COLUMNS[role], plain(name)))


def is_json(text: str) -> bool:
    """Whether a cell holds a record, or a list of records, as JSON or Python writes them."""
    return re.match(r"""\[*\s*["']?\{\s*\\?["']\w[^"']*\\?["']\s*:""", text) is not None


@dataclass
class Guessed(Columns):
    given: Mapping[str, Any] = field(default_factory=dict)
    """The config's `columns`."""
    doubt: str | None = None
    """Why the labels cannot be trusted until the config says more."""
    guessed: bool = False
    """Whether the label column was guessed from its values, and not recognised by its name."""
    unread_marks: list[int] = field(default_factory=list)
    """The yes/no columns that have no role."""

    @property
    def has_named_label(self) -> bool:
        """Whether a header says which columns hold the labels."""
        return bool(self.label) and not self.guessed and not self.names[self.file].isdecimal()

    def named(self, number: int) -> str | int:
        """Return how the config names a column."""
        name = self.names[number]
        return (
            name
            if self.names.count(name) == 1 and name not in ("", str(number + 1))
            else number + 1
        )

    def stated(self, **roles: Sequence[int]) -> dict[str, Any]:
        chosen = {
            role: list(map(self.named, numbers)) for role, numbers in roles.items() if numbers
        }
        return {role: each[0] if len(each) == 1 else each for role, each in chosen.items()}

    def advice(self, **roles: Sequence[int]) -> str:
        """Return the line of config that gives columns those roles, and keeps the ones already named."""
        return f"columns: {as_yaml({**self.given, **self.stated(**roles)})}"


class Guess:
    """Fills in `columns` from the columns' names and a sample of their cells."""

    def __init__(self, columns: Guessed, cells: Sequence[Sequence[str]], name: str) -> None:
        self._columns = columns
        self._cells = cells
        self._name = name

    def _kinds(self, *numbers: int) -> int:
        return len(set(zip(*(self._cells[n] for n in numbers), strict=True)))

    def _called(self, role: str) -> list[int]:
        return [n for n in self._columns.unused() if is_usual(self._columns.names[n], role)]

    def _called_labels(self) -> list[int]:
        columns = self._columns
        others = (n for n in columns.unused() if any(self._cells[n]))
        return self._called("label") or [
            n for n in others if OTHER_LABEL_COLUMNS.fullmatch(plain(columns.names[n]))
        ]

    def _marked_share(self, number: int) -> float:
        """Return the share of a column's filled cells that say yes or no."""
        words = [tidied(cell).lower() for cell in self._cells[number] if cell]
        return sum(word in YES | NO for word in words) / max(len(words), 1)

    def _nearly_marks(self, numbers: Sequence[int]) -> list[int]:
        return [n for n in numbers if 0.8 <= self._marked_share(n) < 1]

    def _is_text(self, number: int) -> bool:
        return not all(re.fullmatch(r"[-+\d.,eE]*", cell) for cell in self._cells[number])

    def _repeating(self) -> list[int]:
        """Return the unused columns that could be classes, unlike row numbers, sizes or a constant."""
        columns, rows = self._columns, len(self._cells[0])
        filled = [n for n in columns.unused() if columns.names[n] and any(self._cells[n])]
        found = [n for n in filled if self._kinds(n) < rows or rows < _FEW_ROWS]
        return [n for n in found if self._kinds(n) > 1] or found[
            : len(filled) == 1 or rows < _FEW_ROWS
        ]

    def marks(self, at_least: int) -> list[int]:
        """Return the yes/no columns, if the table has one for each class."""
        names = self._columns.names
        found = [
            n
            for n in self._columns.unused()
            if self._marked_share(n) == 1
            if not (is_usual(names[n], "split") and plain(names[n]).startswith("is"))
        ]
        varies = len(self._cells[0]) < 2 or any(self._kinds(n) > 1 for n in found)
        return found if len(found) >= at_least and varies and not self._called_labels() else []

    def split(self, *, is_numbered: bool) -> list[int]:
        """With `is_numbered`, the config has `split_values`, so only a column's name can tell."""

        def holds_splits(number: int) -> bool:
            splits = Counter(split_named(cell) for cell in self._cells[number] if cell)
            # A few other values do not hide the column: they are asked about when it is read.
            mostly = not splits[None] or (len(splits) > 2 and 2 * splits[None] < splits.total())
            return mostly and "train" in splits and number not in self._called("label")

        columns = self._columns
        # A column called `dataset` may say which collection a photo came from.
        called = [n for n in self._called("split") if plain(columns.names[n]) != "dataset"]
        found = called or list(filter(holds_splits, columns.unused()))
        if len(found) > 1:
            raise UserError(
                f"{self._name}: any of the columns {columns.listed(found)} could give the split. Name one, as in `{columns.advice(split=found[:1])}`."
            )
        if is_numbered and not found:
            raise UserError(
                f"{self._name}: `split_values` needs a split column. Name it, as in `columns: {{split: 2}}`."
            )
        return found

    def groups(self) -> list[int]:
        """Return the group columns, coarsest first: grouping by patient also keeps studies together."""

        def rows_in_each(number: int) -> float:
            filled = [cell for cell in self._cells[number] if cell]
            return len(filled) / max(len(set(filled)), 1)

        return sorted(self._called("group"), key=rows_in_each, reverse=True)

    def value(self) -> list[int]:
        """Return the only column of numbers that is no id. Raise unless there is exactly one."""
        columns = self._columns

        def is_numeric(number: int) -> bool:
            cells = [cell for cell in self._cells[number] if cell]
            return 2 * sum(bool(re.match(r"[-+−]?[.,]?\d", cell)) for cell in cells) > len(cells)

        found = [n for n in columns.unused() if is_numeric(n) and self._kinds(n) > 1]
        found = [n for n in found if not re.fullmatch(_ID, columns.names[n].strip(), re.IGNORECASE)]
        if len(found) == 1:
            return found
        if not found:
            raise UserError(
                f"{self._name} has no column of numbers to predict ({columns.describe()}). Name one, as in `columns: {{value: 2}}`."
            )
        lines = (f"`{columns.advice(value=[n])}` for {examples(self._cells[n][:3])}" for n in found)
        raise UserError(
            f"any of the columns {columns.listed(found)} of {self._name} could be the value. Set {', or '.join(list(lines)[:_SHOWN_READINGS])}."
        )

    def label(self, *, has_header: bool) -> None:
        columns, called, repeating = self._columns, self._called_labels(), self._repeating()
        if columns.label:
            self._check_marks()
        elif called and self._kinds(*called) == min(map(self._kinds, called)):
            # The columns give the same classes, so prefer names to numbers.
            columns.label = [max(called, key=self._is_text)]
        elif called:
            self._ask([[n] for n in called])
        elif columns.value:
            return  # beside value columns, a label column is recognised only by its name
        elif nested := [n for n in columns.unused() if any(map(is_json, self._cells[n]))]:
            columns.doubt = (
                f"{self._name} keeps its labels in nested JSON (column {columns.listed(nested)}), as Label Studio's "
                "default export does. Name such a file under `annotations`, or export it as CSV, with a column of files and a column of classes."
            )
        elif has_header and set(repeating) <= set(marks := self.marks(at_least=2)) and marks:
            columns.label = marks
        elif (
            has_header
            and (marks := self.marks(at_least=2))
            and self._nearly_marks(repeating) == [n for n in repeating if n not in marks]
        ):
            columns.label = marks
            self._check_marks()
        elif repeating:
            self._choose_among(repeating, has_header=has_header)

    def _choose_among(self, candidates: list[int], *, has_header: bool) -> None:
        """Take the only candidate. Without a header, take the finest of a hierarchy, or the only words."""
        first, rows = candidates[0], len(self._cells[0])
        repeats = rows < _FEW_ROWS or 2 * self._kinds(first) <= rows
        words = list(filter(self._is_text, candidates))
        is_finest = repeats and self._kinds(*candidates) == self._kinds(first)
        is_only_text = words == [first]
        if not has_header and first in words and self._runs_on(first):
            self._columns.doubt = (
                f"some lines of {self._name} have more words after column {first + 1}, which may be more of a class's name or "
                "more classes. Save it as CSV with one label column, and put `;` between a photo's classes."
            )
        elif len(candidates) == 1 or (not has_header and (is_finest or is_only_text)):
            self._columns.label = [first]
            self._columns.guessed = has_header or len(candidates) > 1
        else:
            marks = self.marks(at_least=2) if has_header else []
            alone = sorted(candidates, key=self._kinds)
            self._ask([*([marks] if marks else []), *([n] for n in alone)])

    def _runs_on(self, number: int) -> bool:
        """Whether only some rows have a cell after that column."""
        after = self._cells[number + 1] if number + 1 in self._columns.unused() else ()
        return any(after) and not all(after)

    def _check_marks(self) -> None:
        """Ask, unless the yes/no columns are the only plausible classes, and all of them."""
        columns, marks, rows = self._columns, self._columns.label, len(self._cells[0])
        unused = columns.unused()
        stray = self._nearly_marks(unused)
        if stray:
            odd = {c for n in stray for c in self._cells[n] if tidied(c).lower() not in YES | NO}
            columns.doubt = (
                f"column {columns.listed(stray)} of {self._name} looks like one more class, but also holds "
                f"{examples(sorted(odd))}. Make those cells 1 or 0, or leave it out with `{columns.advice(label=marks)}`."
            )
        elif splits := [n for n in marks if is_usual(columns.names[n], "split")]:
            classes = [n for n in marks if n not in splits]
            columns.doubt = (
                f"column {columns.listed(splits)} of {self._name} could be a class or the split. For a class, set "
                f"`{columns.advice(label=marks)}`. For the split, set `{columns.advice(label=classes, split=splits[:1])}` "
                "and `split_values`, as in `{0: train, 1: val}`."
            )
        elif words := [n for n in unused if self._is_text(n) and 1 < self._kinds(n) <= rows / 2]:
            self._ask([marks, *([n] for n in words)])

    def _ask(self, readings: Sequence[list[int]]) -> None:
        """Record the doubt, with each reading's line of config and the first rows under it."""
        columns, rows = self._columns, range(min(len(self._cells[0]), 3))

        def label(reading: list[int], row: int) -> str:
            if len(reading) == 1:
                return self._cells[reading[0]][row][:30]
            ticked = (n for n in reading if tidied(self._cells[n][row]).lower() in YES)
            return " + ".join(columns.names[n] for n in ticked) or "no class"

        def shown(reading: list[int]) -> str:
            first = (f"{self._cells[columns.file][r][-40:]} is {label(reading, r)}" for r in rows)
            return f"With `{columns.advice(label=reading)}`, {', '.join(first)}."

        every = dict.fromkeys(n for reading in readings for n in reading)
        columns.doubt = (
            f"any of the columns {columns.listed(sorted(every))} of {self._name} could be the label. "
            + " ".join(map(shown, readings[:_SHOWN_READINGS]))
        )

    def unread_marks(self) -> list[int]:
        """Return the unused yes/no columns, which may say whether a row's label holds."""
        unused = self._columns.unused()
        return [n for n in unused if self._marked_share(n) == 1 and self._kinds(n) > 1]
