"""The tables that name a dataset's photos, and that the config does not name."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from posixpath import dirname

from trainmake.datasets import media
from trainmake.datasets.finding import Finder
from trainmake.datasets.lines import line
from trainmake.datasets.manifest import table
from trainmake.datasets.manifest.header import Table, with_header
from trainmake.datasets.manifest.labels import NO_VALUE
from trainmake.datasets.manifest.table import Row
from trainmake.datasets.names import folded
from trainmake.datasets.survey import words
from trainmake.datasets.survey.columns import guess_columns, usual_role
from trainmake.datasets.survey.conclusions import Survey
from trainmake.datasets.survey.guessing import Guessed
from trainmake.drawing.sheets import spread
from trainmake.errors import UserError, examples
from trainmake.tables.index import SPLITS, UNSPLIT, file_of
from trainmake.targets.registry import has_any_target

_MOST_TABLES = 20
_MOST_BYTES = 64 << 20
_SAMPLE = 300


@dataclass
class _Found:
    table: Table
    columns: Guessed
    sample: list[tuple[Row, list[str]]]
    """Some of its rows, each with the photos that it may name."""

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def split(self) -> str:
        return words.split_of_file(self.name)

    @property
    def has_labels(self) -> bool:
        return bool(self.columns.label or self.columns.doubt)

    def pairs_with(self, labels: Mapping[str, str]) -> set[tuple[str, str]]:
        """Return each class of a folder in `labels` with each label that the table gives its photos."""
        return {
            (labels[dirname(photos[0])], str([row.text(n) for n in self.columns.label]))
            for row, photos in self.sample
            if len(photos) == 1 and dirname(photos[0]) in labels
        }


class Tables:
    def __init__(self, survey: Survey, photos: Sequence[str]) -> None:
        self._files, self._photos, self._survey = survey.files, photos, survey
        self.finder = Finder(dict.fromkeys(photos))

    @functools.cached_property
    def _names(self) -> list[str]:
        """The tables, without a photo's own caption or boxes."""
        names = self._survey.other_files((*table.SUFFIXES, ".json"))
        stems = set(map(media.stem, self._photos)) if names else set()
        names = [
            name
            for name in names
            if media.stem(name) not in stems and not words.NO_LABELS.search(name)
        ]
        return [name for name in names if self._files.present[name][1] <= _MOST_BYTES][
            :_MOST_TABLES
        ]

    @functools.cached_property
    def _found(self) -> list[_Found]:
        """Those in which most rows name a photo, the longest first."""
        found, finder = [], self.finder
        stated = self._survey.settings.manifests(self._files.root).values()
        for name in (name for name in self._names if name not in stated):
            with contextlib.suppress(UserError):
                opened = with_header(
                    table.read(self._files.peek(name), name, finder.knows),
                    name,
                    finder.knows,
                    usual_role,
                )
                columns = guess_columns(opened, {}, finder.knows)
                rows = [opened.rows[place] for place in spread(len(opened.rows), _SAMPLE)]
                sample = [
                    (row, finder.candidates(row.text(columns.file), (dirname(name), "")))
                    for row in rows
                ]
                if 2 * sum(bool(photos) for _, photos in sample) > len(sample):
                    found.append(_Found(opened, columns, sample))
        return sorted(found, key=lambda each: -len(each.table.rows))

    @property
    def may_be_adopted(self) -> bool:
        return (self._survey.wants_labels or "values" in self._survey.wanted) and bool(self._found)

    def with_classes(self, labels: Mapping[str, str]) -> str | None:
        """Return a table whose labels are those of these folders under other names."""
        for each in (each for each in self._found if each.columns.label):
            pairs = each.pairs_with(labels)
            if (
                1
                < len(pairs)
                == len({pair[0] for pair in pairs})
                == len({pair[1] for pair in pairs})
            ):
                return each.name
        return None

    def labelling(self, folder: str, classes: set[str]) -> str | None:
        """Return a table in that folder which gives its photos some of those classes."""
        for each in (each for each in self._found if f"{dirname(each.name)}/" == folder):
            given = {folded(row.text(n)) for row, _ in each.sample for n in each.columns.label}
            if given and given <= classes:
                return each.name
        return None

    def adopt(self, survey: Survey, labels: Mapping[str, str]) -> bool:
        """Make the tables the manifest, if they give what the models learn and the folders, with these `labels`, do not."""
        wants_values, has_classes = "values" in survey.wanted, len(set(labels.values())) > 1
        if wants_values:
            tables = [each for each in self._found if len(each.columns.names) > 1]
        elif not has_classes:
            tables = [each for each in self._found if each.has_labels]
        else:
            complete = (
                each for each in self._found if len(each.table.rows) >= 0.9 * len(self._photos)
            )
            tables = [
                each
                for each in complete
                if each.columns.split and _agree(each.pairs_with(labels)) and not each.columns.doubt
            ]
        manifest = _as_manifest(tables)
        if not manifest:
            return False
        rivals = [
            each for each in tables if each.split == tables[0].split and each is not tables[0]
        ]
        if rivals:
            options = (
                line("manifest", _as_manifest([each, *tables])) for each in (tables[0], *rivals)
            )
            raise UserError(
                f"{self._files.key}: several tables describe these photos. Choose with {' or '.join(options)}."
            )
        survey.found["manifest"] = manifest
        return True

    def state_groups(self, survey: Survey) -> None:
        """Take the groups from any table that says whose photos these are."""
        used = survey.reading.manifests(self._files.root).values()
        found = {}
        for each in (each for each in self._found if each.columns.group and each.name not in used):
            columns, number = each.columns, each.columns.group[0]
            found[each.name] = [columns.named(columns.file), columns.named(number)]
            survey.contents.notes.append(
                f"column {columns.names[number]} of {each.name} gives the groups"
            )
            survey.add_placeholders(
                {text for row in each.table.rows if NO_VALUE.fullmatch(text := row.text(number))}
            )
        survey.found |= {"group_tables": found} if found else {}

    def notice_unread(self, survey: Survey) -> None:
        """Question the reading, or warn, where a table has labels or splits that are not in use."""
        contents, reading = survey.contents, survey.reading
        lists = [name for names in (reading.splits or {}).values() for name in names]
        used = {*reading.manifests(self._files.root).values(), *lists}
        tables = [each for each in self._found if each.name not in used]
        joined = list(self._joined_by_id(used))
        if joined:
            contents.question(
                f"{examples(joined, 5)} also describes these photos, by their numbers in another list, and is not read. Put any "
                f"labels or published split in it into one manifest, or leave it out with {line('ignore', [*reading.ignore, *joined])}."
            )
        labels = {
            dirname(file_of(item)): str(item["label"]) for item in contents.items if "label" in item
        }
        first = next((each for each in tables if each.has_labels), None)
        if first and not reading.manifest and not _agree(first.pairs_with(labels)):
            self._question_folders(survey, [each for each in tables if each.has_labels])
        elif survey.wants_labels or "values" in survey.wanted or not survey.wanted:
            _warn(survey, [each for each in tables if _adds_to(survey, each)], tables)

    def _question_folders(self, survey: Survey, tables: list[_Found]) -> None:
        first, manifest = tables[0], _as_manifest(tables)
        if not (manifest and first.columns.has_named_label):
            _warn(survey, tables, tables)
            return
        shown = examples(
            f"{row.text(first.columns.file)} is {row.text(first.columns.label[0])}"
            for row, _ in first.sample[:3]
        )
        classes = [each["name"] for each in survey.contents.layout["classes"]]
        ignoring = line("ignore", [*survey.reading.ignore, *(each.name for each in tables)])
        survey.contents.question(
            f"{examples((each.name for each in tables), 5)} gives these photos other labels than their folders do. With "
            f"{line('manifest', manifest)}, {shown if len(first.columns.label) == 1 else 'its labels are read'}. With "
            f"{ignoring}, the classes are the folders: {examples(classes)}."
        )

    def _joined_by_id(self, used: set[str]) -> Iterator[str]:
        """Yield the tables that have a row for each id in a list of the photos, as CUB-200's do."""

        def ids(name: str) -> list[str]:
            with contextlib.suppress(UserError):
                rows = table.read(self._files.peek(name), name, str.isdecimal)
                return [
                    row.text(0) for row in rows if len(row.cells) > 1 and row.text(0).isdecimal()
                ]
            return []

        lists = used.union(each.name for each in self._found)
        others = [name for name in self._names if name not in lists]
        known = (
            [ids(name) for name in sorted(lists) if name in self._files.present] if others else []
        )
        known = [each for each in known if each and len(set(each)) == len(each)]
        return (name for name in others if known and ids(name) in known)


def _agree(pairs: set[tuple[str, str]]) -> bool:
    """Whether two labellings are the same, or one is a coarser form of the other."""
    return len(pairs) == max(len({pair[side] for pair in pairs}) for side in (0, 1))


def _adds_to(survey: Survey, unread: _Found) -> bool:
    """Whether a table has a split that is not in use, or labels for photos that have none."""
    named = {photos[0] for _, photos in unread.sample if photos}
    items = [item for item in survey.contents.items if file_of(item) in named]
    labelled = {file_of(item) for item in items if has_any_target(item)}
    holds_out = unread.split in ("val", "test") and any(
        i["split"] in ("train", UNSPLIT) for i in items
    )
    return bool(unread.columns.split or holds_out or (unread.has_labels and named - labelled))


def _warn(survey: Survey, adding: list[_Found], tables: list[_Found]) -> None:
    if not adding:
        return
    names, manifest = (
        [each.name for each in adding],
        None if survey.reading.manifest else _as_manifest(tables),
    )
    advice = (
        f"To read it, set {line('manifest', manifest)}"
        if manifest
        else "To use it, make it a part of the `manifest`"
    )
    survey.contents.warnings.append(
        f"{examples(names, 5)} names these photos, and is not read, so its labels or published split are not used. "
        f"{advice}. To leave it out, set {line('ignore', [*survey.reading.ignore, *names])}"
    )


def _as_manifest(tables: list[_Found]) -> str | dict[str, str] | None:
    """Return the value of `manifest` that keeps every table's split, and never trains on a held-out table."""
    by_split = {each.split: each.name for each in reversed(tables)}
    whole = by_split.pop(UNSPLIT, None)
    if "train" not in by_split and whole:
        by_split["train"] = whole
    if "train" not in by_split:
        return None
    named = {split: by_split[split] for split in SPLITS if split in by_split}
    return named if len(named) > 1 else named["train"]
