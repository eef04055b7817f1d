"""Reading a dataset's items from one manifest, or from one for each split, by the columns that are stated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from posixpath import dirname
from typing import TYPE_CHECKING, Any

from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.finding import Finder, as_path, uncontested
from trainmake.datasets.manifest import labels, table, values
from trainmake.datasets.manifest.columns import Columns, positions, stated_roles
from trainmake.datasets.manifest.header import RoleOf, Table, with_header
from trainmake.datasets.manifest.table import Row
from trainmake.datasets.names import folded, matcher, tidied
from trainmake.errors import UserError, examples, nearest
from trainmake.tables.index import SPLITS, UNSPLIT, Contents, Item
from trainmake.targets.classes import labels_of

if TYPE_CHECKING:
    from trainmake.datasets.photos.settings import Photos


@dataclass(slots=True)
class _Entry:
    """One row of a manifest."""

    manifest: str
    line: int
    written: str
    classes: list[str] | None
    """None if the row gives no label."""
    has_label_column: bool
    values: list[float | None]
    group: str
    split: str

    @property
    def place(self) -> str:
        return f"{self.manifest}, line {self.line}"


def open_table(name: str, files: DatasetFiles, finder: Finder, role_of: RoleOf) -> Table:
    if name not in files.present:
        there = [each for each in files.present if each.lower().endswith(table.SUFFIXES)]
        raise UserError(
            f"{files.key}.manifest: no such file: {files.root / name}. {nearest(name, there[:30])}"
        )
    rows = files.once(("table", name), lambda: table.read(files.read(name), name, finder.knows))
    return with_header(rows, name, finder.knows, role_of)


def _open_stated(
    name: str, named: Mapping[str, Any], files: DatasetFiles, finder: Finder
) -> tuple[list[Row], Columns]:
    opened = open_table(name, files, finder, stated_roles(named))
    found = positions(named, opened)
    (file,) = found.pop("file")
    return opened.rows, Columns(opened.titles, file, **found)


def read(
    photos: Mapping[str, Item], files: DatasetFiles, reading: "Photos", contents: Contents
) -> None:
    """Keep the photos that a manifest lists, with what it says of them, in the order of their paths."""
    reader, manifests = _Reader(photos, files, reading, contents), reading.manifests(files.root)
    is_ignored = matcher(reading.ignore)
    entries = [entry for split, name in manifests.items() for entry in reader.entries(name, split)]
    items = reader.items([entry for entry in entries if not is_ignored(as_path(entry.written))])
    listed = {item["id"] for item in items}
    unlisted = {name: item for name, item in photos.items() if name not in listed}
    # A split that has no manifest may still be labelled by its folders.
    by_folders = () if UNSPLIT in manifests else set(SPLITS) - manifests.keys()
    kept = {n: i for n, i in unlisted.items() if i["split"] in by_folders and "label" in i}
    contents.ignore("no manifest lists them", (name for name in unlisted if name not in kept))
    contents.items = sorted([*items, *kept.values()], key=lambda item: (item["id"], item["split"]))


def groups_in_tables(
    photos: Iterable[str], files: DatasetFiles, reading: "Photos"
) -> dict[str, str]:
    """Return the group of each photo that one of `group_tables` names."""
    if not reading.group_tables:
        return {}
    finder, owners = Finder(dict.fromkeys(photos)), {}
    for name, (file, group) in reading.group_tables.items():
        named = {"file": file, "group": group}
        rows, columns = _open_stated(inside(files.root, name), named, files, finder)
        for row in rows:
            found = finder.candidates(row.text(columns.file))
            owner = _group_of(row, columns, reading.placeholders or ())
            if len(found) == 1 and owner:
                owners[found[0]] = owner
    return owners


class _Reader:
    def __init__(
        self, photos: Mapping[str, Item], files: DatasetFiles, reading: "Photos", contents: Contents
    ) -> None:
        self._photos, self._files, self._reading, self._contents = photos, files, reading, contents
        self._finder = Finder(photos)
        self._placeholders = set(reading.placeholders or ())

    def entries(self, name: str, split: str) -> list[_Entry]:
        contents, named = self._contents, self._reading.columns_of(split)
        rows, columns = _open_stated(name, named, self._files, self._finder)
        contents.notes.append(f"{name}: {columns.describe()}")
        if columns.value:
            titles = [columns.names[n] for n in columns.value]
            contents.layout.setdefault(
                "values", [f"column {t}" if t.isdecimal() else t for t in titles]
            )
        long = next((row for row in rows if len(row.cells) > len(columns.names)), None)
        if long:
            raise UserError(
                f"{name}, line {long.line}: it has {len(long.cells)} cells, and the manifest {len(columns.names)} columns. Put a cell that holds the separator in quotes."
            )
        nameless = [row.line for row in rows if not row.text(columns.file)]
        if nameless:
            contents.warnings.append(f"{name}: these lines name no file: {examples(nameless, 10)}")
        rows = [row for row in rows if row.text(columns.file)]
        if len(columns.label) > 1 and not self._reading.uncertain:
            self._question_uncertain_marks(rows, columns, name)

        entries = [
            _Entry(
                name,
                row.line,
                row.text(columns.file),
                self._classes(row, columns, name),
                "label" in named,
                numbers,
                _group_of(row, columns, self._placeholders),
                split or self._split(row, columns, name),
            )
            for row, numbers in zip(rows, values.read(rows, columns, name), strict=True)
        ]
        alone = [entry.line for entry in entries if columns.group and not entry.group]
        contents.warn_of(alone, f"lines of {name} give no group")
        return entries

    def _question_uncertain_marks(self, rows: Sequence[Row], columns: Columns, name: str) -> None:
        if labels.has_uncertain_marks(rows, columns):
            self._contents.question(
                f"{name} has -1 beside 1 and 0, which often means uncertain. Say how to read it: "
                "`uncertain: absent`, `uncertain: present` or `uncertain: unlabelled`."
            )

    def _classes(self, row: Row, columns: Columns, name: str) -> list[str] | None:
        if len(columns.label) > 1 and self._finder.knows(row.text(columns.file)):
            return labels.ticked(row, columns, name, self._reading.uncertain, self._placeholders)
        if len(columns.label) != 1:
            return None  # a line of totals is listed later, as a file that is missing
        cell = labels.cell_of(row, columns.label[0])
        if isinstance(cell, str) and cell in self._placeholders:
            return None
        classes = labels.classes_in(cell, self._reading.label_separator)
        return [each for each in classes if each not in self._placeholders]

    def _split(self, row: Row, columns: Columns, name: str) -> str:
        text = tidied(row.text(columns.split[0])) if columns.split else ""
        if not text or text in self._placeholders:
            return UNSPLIT
        split = self._reading.split_values.get(text, text)
        if split not in SPLITS:
            raise UserError(
                f"{name}, line {row.line}: '{text}' is no split. {nearest(text, SPLITS)} `split_values` gives "
                "a value its split, and `columns: {split: null}` leaves that column unread."
            )
        return split

    def _file_of(self, entry: _Entry) -> str | None:
        found = self._finder.candidates(entry.written, (dirname(entry.manifest), ""))
        if len(found) > 1 and entry.classes:
            inside_class = self._finder.candidates(f"{entry.classes[0]}/{entry.written}")
            found = inside_class if 0 < len(inside_class) < len(found) else found
        if len(found) > 1:
            found = [name for name in found if self._photos[name]["split"] == entry.split] or found
        if len(found) > 1 and entry.classes:
            folder = f"/{folded(entry.classes[0])}/"
            found = [name for name in found if folder in f"/{folded(name)}"] or found
        if len(found) > 1:
            raise UserError(
                f"{entry.place}: '{entry.written}' could be {examples(found)}. Give its folder and extension, or leave the others out with `ignore`."
            )
        return next(iter(found), None)

    def items(self, entries: list[_Entry]) -> list[Item]:
        contents, multilabel = self._contents, self._reading.multilabel
        found = {n: name for n, entry in enumerate(entries) if (name := self._file_of(entry))}
        found = uncontested(found, {n: entries[n].written for n in found})
        several = [entries[n] for n in found if len(entries[n].classes or ()) > 1]
        if several and multilabel is False:
            raise UserError(
                f"{several[0].place}: it has several labels, and `multilabel` is false."
            )
        contents.layout["multilabel"] = bool(multilabel or several)

        items: dict[tuple[object, str], tuple[Item, _Entry]] = {}
        missing = []
        for number, entry in enumerate(entries):
            if number in found:
                item = self._item(entry, self._photos[found[number]])
            else:
                item = Item(id=as_path(entry.written), split=entry.split, sha256=None)
                missing.append(f"{entry.written} ({entry.place})")
            if entry.group:
                item["group"] = entry.group
            earlier, first = items.setdefault((item["id"], item["split"]), (item, entry))
            if earlier is not item:
                self._unite(earlier, item, first, entry)
        contents.warn_of(missing, f"listed files are not in {self._files.root}")
        return [item for item, _ in items.values()]

    def _item(self, entry: _Entry, photo: Item) -> Item:
        item, several = (
            photo | {"split": entry.split or photo["split"]},
            self._contents.layout["multilabel"],
        )
        if entry.has_label_column:
            item.pop("label", None)
        if entry.classes or (several and entry.classes is not None):
            item["label"] = sorted(entry.classes) if several else entry.classes[0]
        if any(value is not None for value in entry.values):
            item["values"] = entry.values
        return item

    def _unite(self, earlier: Item, item: Item, first: _Entry, entry: _Entry) -> None:
        """Merge the second row for a file into the item `earlier`, and raise if the rows conflict."""
        both = f"{first.place} and line {entry.line} give {item['id']}"
        if earlier.get("group") != item.get("group"):
            raise UserError(f"{both} two groups. Keep one.")
        if "values" in item and earlier.setdefault("values", item["values"]) != item["values"]:
            raise UserError(f"{both} different values. Keep one.")
        classes = sorted({*labels_of(earlier), *labels_of(item)})
        if self._contents.layout["multilabel"] and "label" in item:
            earlier["label"] = classes
        elif "label" in item and len(set(map(folded, classes))) > 1:
            raise UserError(
                self._contents.doubt
                or f"{both} the labels {examples(classes)}. Keep one, or set `multilabel: true` if it has both."
            )
        elif "label" in item:
            earlier["label"] = classes[0]


def _group_of(row: Row, columns: Columns, placeholders: Iterable[str]) -> str:
    for number in (number for number in columns.group if row.text(number) not in placeholders):
        value = folded(tidied(row.text(number)))
        if value:
            return value if len(columns.group) == 1 else f"{columns.names[number]} {value}"
    return ""
