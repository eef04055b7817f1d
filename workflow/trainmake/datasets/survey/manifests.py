"""Stating all that reading a manifest takes: its columns, its separator of labels and the names of its splits."""

import html
import re
from collections import Counter
from collections.abc import Iterable
from posixpath import dirname
from typing import Any

from trainmake.datasets.finding import Finder
from trainmake.datasets.lines import line
from trainmake.datasets.manifest import labels
from trainmake.datasets.manifest.columns import stated_roles
from trainmake.datasets.manifest.header import Table, plain
from trainmake.datasets.manifest.reader import open_table
from trainmake.datasets.names import tidied
from trainmake.datasets.survey import words
from trainmake.datasets.survey.columns import guess_columns, usual_role
from trainmake.datasets.survey.conclusions import Survey
from trainmake.datasets.survey.guessing import Guessed
from trainmake.drawing.sheets import spread
from trainmake.errors import UserError, examples
from trainmake.tables.index import SPLITS

_SAMPLE = 3000


class Manifests:
    def __init__(self, survey: Survey, finder: Finder) -> None:
        self._survey, self._finder = survey, finder
        manifests = survey.reading.manifests(survey.files.root)
        self._read = {
            split: self._open(name, split)
            for split, name in sorted(manifests.items(), key=lambda each: each[0] != "train")
        }
        first = next(iter(self._read.values()))
        self.give_labels = bool(first[1].label or first[1].doubt or "label" in first[1].given)
        self.give_splits = any(split or each.split for split, (_, each) in self._read.items())
        self.give_groups = any(
            each.group or "group" in each.given for _, each in self._read.values()
        )
        self._state_columns(first[1])
        self._state_separator()
        for split, (table, columns) in self._read.items():
            self._notice_unread_marks(table, columns, is_split=bool(split))
            self._state_placeholders(table, columns)
            if columns.split and not split:
                self._state_split_values(table, columns)

    def sample(self) -> set[str]:
        """Return some of the photos that the manifests list."""
        return {
            photo
            for table, columns in self._read.values()
            for place in spread(len(table.rows), _SAMPLE)
            for photo in self._finder.candidates(
                table.rows[place].text(columns.file), (dirname(table.name), "")
            )[:3]
        }

    def _open(self, name: str, split: str) -> tuple[Table, Guessed]:
        survey, settings = self._survey, self._survey.settings
        named = ({"value": "auto"} if "values" in survey.wanted else {}) | settings.columns_of(
            split
        )
        stated = stated_roles(named)
        table = open_table(
            name, survey.files, self._finder, lambda title: stated(title) or usual_role(title)
        )
        has_values = bool(settings.split_values) and not settings.photos
        columns = guess_columns(
            table,
            named,
            self._finder.knows,
            has_split_values=has_values,
            needs_label=not settings.label_pattern,
        )
        survey.contents.question(columns.doubt)
        if columns.guessed:
            survey.contents.warnings.append(
                f"{name}: {columns.describe()}. Set `columns` if that is wrong"
            )
        return table, columns

    def _state_columns(self, first: Guessed) -> None:
        """Write the training manifest's columns, and those of the others where they differ."""

        def stated(columns: Guessed) -> dict[str, Any]:
            found = dict(columns.given) | columns.stated(**columns.by_role())
            return found | ({"label": None} if columns.doubt and "label" not in found else {})

        found = stated(first)
        for split, (table, columns) in self._read.items():
            own = dict.fromkeys(stated(first)) | stated(columns)
            differing = {
                role: value for role, value in own.items() if value != stated(first).get(role)
            }
            found |= {split: differing} if differing else {}
            if min(len(first.label), len(columns.label)) > 1:
                odd = {first.names[n] for n in first.label} ^ {
                    columns.names[n] for n in columns.label
                }
                self._survey.contents.question(
                    f"only some of the manifests, such as {table.name}, have a column of 0 and 1 for {examples(sorted(odd))}. "
                    f"List the classes, as in `{columns.advice(label=columns.label)}`."
                    if odd
                    else None
                )
        self._survey.found["columns"] = found

    def _state_separator(self) -> None:
        survey, settings = self._survey, self._survey.settings
        single = [(table, each) for table, each in self._read.values() if len(each.label) == 1]
        if not single or settings.label_separator or settings.multilabel is False:
            return
        cells = (labels.cell_of(row, each.label[0]) for table, each in single for row in table.rows)
        texts = {html.unescape(cell) for cell in cells if isinstance(cell, str)}
        separator = _separator_in(texts, single[0][1].names[single[0][1].label[0]])
        if separator == "," and all(re.fullmatch(r"\d*(,\d+)?", text) for text in texts):
            fractions = {text.partition(",")[2] for text in texts} - {""}
            if fractions <= {"0", "5", "25", "75"} or fractions.isdisjoint(texts):
                return  # grades with a decimal comma
            survey.contents.question(
                f"labels such as {max(texts, key=len)} could be a number or two classes. Set `multilabel: false` for a number, or `label_separator: ','`."
            )
        if separator:
            survey.found["label_separator"] = separator
            is_weak = separator in ", "
            (survey.contents.warnings if is_weak else survey.contents.notes).append(
                f"a photo can have several labels, with '{separator}' between them"
                + ". If not, set `multilabel: false`" * is_weak
            )

    def _state_placeholders(self, table: Table, columns: Guessed) -> None:
        marked = [columns.names[n] for n in columns.label if len(columns.label) > 1]
        read = [*columns.group, *columns.split, *([] if marked else columns.label)]
        cells = {text for number in read for text in {row.text(number) for row in table.rows}}
        found = {
            text
            for text in cells
            if labels.NO_VALUE.fullmatch(text) or text.lower() == "unassigned"
        }
        found |= set(filter(words.UNLABELLED.fullmatch, marked))
        # Beside only one other label, such as + or NA's own continent, it is the second class.
        classes = {row.text(n) for row in table.rows for n in columns.label} - {""}
        found -= classes if not marked and len(classes - found) < 2 else set()
        if found and self._survey.settings.placeholders is None:
            self._survey.add_placeholders(found)
            self._survey.contents.warnings.append(
                f"{table.name}: {examples(sorted(found))} is read as no value. If it is one, set `placeholders: []`"
            )

    def _state_split_values(self, table: Table, columns: Guessed) -> None:
        survey, heading = self._survey, columns.names[columns.split[0]]
        lines = {tidied(row.text(columns.split[0])): row.line for row in reversed(table.rows)}
        meant: dict[str, str] = {
            tidied(key): split for key, split in survey.settings.split_values.items()
        }
        flagged = words.split_in(heading) or (
            plain(heading).startswith("is") and words.split_named(plain(heading)[2:])
        )
        texts = lines.keys() - {"", *SPLITS, *meant, *(survey.reading.placeholders or ())}
        for text in sorted(texts):
            split = words.split_named(text)
            if flagged and not split:
                is_yes = labels.is_yes(text, f"{table.name}, line {lines[text]}")
                split = flagged if is_yes else "val" if flagged == "train" else "train"
            meant |= {text: split} if split else {}
        if len(texts) > 1 and not meant and lines.keys().isdisjoint(SPLITS):
            first = min(texts, key=lines.__getitem__)
            likely = _likely_splits(tidied(row.text(columns.split[0])) for row in table.rows)
            raise UserError(
                f"{table.name}, line {lines[first]}: '{first}' is no split. Say which split each value is, as in "
                f"{line('split_values', likely)}. `columns: {{split: null}}` leaves that column unread."
            )
        survey.found |= {"split_values": meant} if meant else {}

    def _notice_unread_marks(self, table: Table, columns: Guessed, *, is_split: bool) -> None:
        """A yes/no column may give the split, or say whether the label holds, as in Open Images."""
        contents, name = self._survey.contents, table.name
        flags = [n for n in columns.unread_marks if words.split_in(columns.names[n])]
        if flags and not (is_split or columns.split or "split" in columns.given):
            contents.question(
                f"column {columns.listed(flags)} of {name} may give the split. To use it, set "
                f"`{columns.advice(split=flags[:1])}`, and otherwise add `split: null` to `columns`."
            )
            return
        if len(columns.label) != 1 or not columns.unread_marks:
            return
        problem = (
            f"column {columns.listed(columns.unread_marks)} of {name} holds yes or no, and is not read. If it says "
            f"whether a row's label holds, remove the rows where it does not. Otherwise set `{columns.advice(label=columns.label)}`"
        )
        has_repeats = len({row.text(columns.file) for row in table.rows}) < len(table.rows)
        if "label" not in columns.given and has_repeats:
            contents.question(f"{problem}.")
        elif "label" not in columns.given or has_repeats:
            contents.warnings.append(
                problem.partition(". Otherwise")[0] if has_repeats else problem
            )


def recombine(names: Iterable[str], separator: str) -> bool:
    """Whether the names look like sets of tags: a few words that come back in groups of several sizes."""
    groups = [name.split(separator) for name in set(names)]
    parts = [word.strip() for group in groups if len(group) > 1 for word in group]
    return len({len(group) for group in groups}) > 2 and len(parts) >= 2 * len(set(parts))


def _separator_in(texts: set[str], column: str) -> str | None:
    """Guess the separator between labels, if any. `tench, Tinca tinca` and `salt; coarse` are one label each."""
    for separator in ";|," + " " * bool(words.PLURAL_COLUMN.search(plain(column))):
        joined = [text for text in texts if separator in text]
        parts = Counter(part.strip() for text in joined for part in text.split(separator))
        is_list = separator in ";|" and (
            max(parts.values(), default=0) > 1
            or any(f"{separator} " not in text for text in joined)
        )
        if parts.keys() & texts or is_list or recombine(texts, separator):
            return separator
    return None


def _likely_splits(texts: Iterable[str]) -> dict[object, str]:
    """Suggest `split_values`: the commonest value is train, and the first two others val and test."""
    counts = Counter(filter(None, texts))
    others = sorted(counts.keys() - {counts.most_common(1)[0][0]})
    held_out = dict(zip(others, SPLITS[1:], strict=False))
    return {
        int(text) if text.isdecimal() else text: held_out.get(text, "train")
        for text in sorted(counts)[:12]
    }
