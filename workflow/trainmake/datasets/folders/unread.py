"""Noticing tables that name a dataset's photos, and that the config does not read."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from posixpath import basename, splitext
from typing import TYPE_CHECKING

from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.finding import Finder
from trainmake.datasets.manifest import table
from trainmake.datasets.manifest.columns import Columns, as_yaml
from trainmake.datasets.manifest.settings import LabelSettings
from trainmake.datasets.manifest.table import Row
from trainmake.datasets.manifest.understanding import understand
from trainmake.datasets.names import matcher
from trainmake.datasets.split_names import UNSPLIT, split_in
from trainmake.drawing.sheets import spread
from trainmake.errors import UserError, examples
from trainmake.tables.index import SPLITS, Contents, file_of
from trainmake.targets.registry import has_any_target

if TYPE_CHECKING:
    from trainmake.datasets.folders.settings import ImageFolder

_NO_LABELS = re.compile("submission|licen[cs]e|readme|credits|attribution", re.IGNORECASE)
_MOST_TABLES = 20
_MOST_BYTES = 64 << 20
_SAMPLE = 300


@dataclass
class _Table:
    name: str
    columns: Columns
    rows: list[Row]
    """A sample of its rows."""
    every_row: list[Row]

    @property
    def split(self) -> str:
        """The split that its name gives, as in `trainLabels.csv`, `trainval.txt` or `test/metadata.jsonl`."""
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", splitext(self.name)[0])
        start = re.search(r"(?<![a-z])(train|val(?!u)|test)", words.lower())
        return split_in(words) or (start[1] if start else UNSPLIT)

    @property
    def has_labels(self) -> bool:
        return bool(self.columns.label or self.columns.doubt)


class UnreadTables:
    def __init__(
        self, pictures: Sequence[str], files: DatasetFiles, settings: "ImageFolder"
    ) -> None:
        self._files, self._settings = files, settings
        self._finder = finder = Finder(dict.fromkeys(pictures))
        self._names = _candidates(pictures, files, settings)
        found = _understood(self._names, files, lambda text: bool(text and finder.candidates(text)))
        self._tables = sorted(found, key=lambda each: -len(each.every_row))

    def give_groups(self, contents: Contents) -> None:
        """Take the groups from any table that says whose photos these are, unless the config gives some."""
        is_given = self._settings.group_pattern or "group" in self._settings.columns
        if is_given or any("group" in item for item in contents.items):
            return
        owners = {}
        for each in (each for each in self._tables if each.columns.group):
            self._files.hash([each.name])
            column = each.columns.group[0]
            contents.notes.append(
                f"column {each.columns.names[column]} of {each.name} gives the groups"
            )
            for row in each.every_row:
                found = self._finder.candidates(row.text(each.columns.file))
                if len(found) == 1 and row.text(column):
                    owners[found[0]] = row.text(column)
        for item in (item for item in contents.items if file_of(item) in owners):
            item["group"] = owners[file_of(item)]

    def notice(self, contents: Contents) -> None:
        """Question the reading, or warn, where a table has labels or splits that are not in use."""
        tables, finder = self._tables, self._finder
        labelled = [each for each in tables if each.has_labels]
        if self._settings.manifest:
            found = {each.name for each in tables if _adds_to(contents, each, finder)}
            unread = sorted(found | set(_joined_by_id(self._names, self._files, self._settings)))
            if unread:
                contents.warnings.append(
                    f"{examples(unread, 5)} also describes these photos, and is not read, so any labels or published split "
                    "in it are not used. Put them in the manifest, or list the file under `ignore`"
                )
        elif labelled:
            _compare_with_folders(contents, labelled, finder)
            if not any(_adds_to(contents, each, finder) for each in labelled):
                _notice_splits(contents, [each for each in tables if not each.has_labels], finder)
        else:
            _notice_splits(contents, tables, finder)


def _notice_splits(contents: Contents, tables: list[_Table], finder: Finder) -> None:
    if any(_adds_to(contents, each, finder) for each in tables):
        _warn(contents, tables)


def _warn(contents: Contents, tables: list[_Table]) -> None:
    names, advice = [each.name for each in tables], _manifest_advice(tables)
    contents.warnings.append(
        f"{examples(names, 5)} names these photos, and is not read, so its labels or published split are not used. "
        + (
            f"To read it, set `manifest: {advice}`"
            if advice
            else "To use it, list the training photos in a manifest too"
        )
        + f". To leave it out, set `ignore: {as_yaml(names)}`"
    )


def _candidates(pictures: Sequence[str], files: DatasetFiles, settings: "ImageFolder") -> list[str]:
    """Return the unread tables, without a photo's own caption or boxes, and the nearest to the top first."""
    stems, is_ignored = {splitext(basename(name))[0] for name in pictures}, matcher(settings.ignore)
    found = [
        name
        for name, stat in files.present.items()
        if name.lower().endswith((*table.SUFFIXES, ".json")) and stat[1] <= _MOST_BYTES
        if name not in files.hashed and splitext(basename(name))[0] not in stems
        if not _NO_LABELS.search(name) and not is_ignored(name)
    ]
    return sorted(found, key=lambda name: (name.count("/"), name))[:_MOST_TABLES]


def _rows(name: str, files: DatasetFiles, is_file: Callable[[str], bool]) -> list[Row]:
    try:
        return table.read(files.peek(name), name, is_file)
    except UserError:
        return []


def _understood(
    names: Sequence[str], files: DatasetFiles, is_file: Callable[[str], bool]
) -> Iterator[_Table]:
    """Yield the tables in which most rows name a photo."""
    for name in names:
        try:
            columns, rows = understand(_rows(name, files, is_file), name, LabelSettings(), is_file)
        except UserError:
            continue
        sample = [rows[place] for place in spread(len(rows), _SAMPLE)]
        if 2 * sum(is_file(row.text(columns.file)) for row in sample) > len(sample):
            yield _Table(name, columns, sample, rows)


def _adds_to(contents: Contents, unread: _Table, finder: Finder) -> bool:
    """Whether a table has a split that is not in use, or labels for photos that have none."""
    named = {
        name for row in unread.rows for name in finder.candidates(row.text(unread.columns.file))[:1]
    }
    items = [item for item in contents.items if file_of(item) in named]
    labelled = {file_of(item) for item in items if has_any_target(item)}
    holds_out = unread.split in ("val", "test") and any(i["split"] == "train" for i in items)
    is_new = unread.has_labels and bool(named - labelled)
    return bool(unread.columns.split or holds_out or is_new)


def _joined_by_id(
    names: Sequence[str], files: DatasetFiles, settings: "ImageFolder"
) -> Iterator[str]:
    """Yield the tables that have a row for each of a manifest's ids, as CUB-200's lists do."""

    def ids(name: str) -> list[str]:
        rows = _rows(name, files, lambda text: text.isdecimal())
        return [row.text(0) for row in rows if len(row.cells) > 1 and row.text(0).isdecimal()]

    known = [ids(name) for name in settings.manifests(files.root).values()] if names else []
    known = [each for each in known if each and len(set(each)) == len(each)]
    return (name for name in names if known and ids(name) in known)


def _compare_with_folders(contents: Contents, tables: list[_Table], finder: Finder) -> None:
    """Ask which labels are meant, unless the folders give classes that the tables bear out."""
    folders = {file_of(item): item.get("label") for item in contents.items}
    first, names = tables[0], examples((each.name for each in tables), 5)
    pairs = {
        (str(folders[found[0]]), str([row.text(n) for n in first.columns.label]))
        for row in first.rows
        if len(found := finder.candidates(row.text(first.columns.file))) == 1
        if folders.get(found[0])
    }
    classes, labels = ({pair[side] for pair in pairs} for side in (0, 1))
    agree = len(pairs) == max(len(classes), len(labels))  # one may be a coarser form of the other
    advice, ignoring = _manifest_advice(tables), as_yaml([each.name for each in tables])
    shown = examples(
        f"{row.text(first.columns.file)} is {' '.join(row.text(n) for n in first.columns.label)}"
        for row in first.rows[: 3 * (len(first.columns.label) == 1)]
    )
    reading = f"With `manifest: {advice}`, {shown or 'its labels are read'}." if advice else ""
    if len(contents.layout["classes"]) < 2:
        lack = "the folders give fewer than two classes"
        if advice:
            contents.question(f"{lack}, and {names} names these photos. {reading}")
    elif not agree and advice and first.columns.has_named_label:
        contents.question(
            f"{names} gives these photos other labels than their folders do. {reading} With "
            f"`ignore: {ignoring}`, the classes are the folders: {examples(sorted(classes))}."
        )
    elif not agree or first.columns.doubt or any(_adds_to(contents, t, finder) for t in tables):
        _warn(contents, tables)


def _manifest_advice(tables: list[_Table]) -> str | None:
    """Return the value of `manifest` that keeps every table's split, and never trains on a held-out table."""
    by_split = {each.split: each.name for each in reversed(tables)}
    whole = by_split.pop(UNSPLIT, None)
    if "train" not in by_split and whole:
        by_split["train"] = whole
    if "train" not in by_split:
        return None
    named = {split: by_split[split] for split in SPLITS if split in by_split}
    return as_yaml(named if len(named) > 1 else named["train"])
