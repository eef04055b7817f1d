"""Reading a dataset's items from one manifest, or from one manifest for each split."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from posixpath import dirname

from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.finding import Finder, as_path, uncontested
from trainmake.datasets.lookalikes import masks_among
from trainmake.datasets.manifest import labels, table, values
from trainmake.datasets.manifest.columns import Columns, as_yaml
from trainmake.datasets.manifest.header import plain
from trainmake.datasets.manifest.settings import LabelSettings
from trainmake.datasets.manifest.table import Cell, Row
from trainmake.datasets.manifest.understanding import understand
from trainmake.datasets.names import class_layout, folded, merge_spellings
from trainmake.datasets.split_names import UNSPLIT, split_in, split_named
from trainmake.errors import UserError, examples, nearest
from trainmake.tables.index import SPLITS, Contents, Item
from trainmake.targets.classes import labels_of


@dataclass(slots=True)
class _Entry:
    """One row of a manifest."""

    manifest: str
    line: int
    written: str
    label: Cell | None
    """None where the manifest has no label column."""
    values: list[float | None]
    group: str
    split: str

    @property
    def place(self) -> str:
        return f"{self.manifest}, line {self.line}"


def read(
    manifests: Mapping[str, str],
    pictures: Sequence[str],
    files: DatasetFiles,
    settings: LabelSettings,
    is_ignored: Callable[[str], object] = lambda name: False,
) -> Contents:
    """Return the listed items, sorted by id. `manifests` maps each split to its manifest's name."""
    reader = _Reader(files, settings, pictures)
    entries = [e for split, name in manifests.items() for e in reader.entries(name, split)]
    contents = reader.contents
    kept = [entry for entry in entries if not is_ignored(as_path(entry.written))]
    reader.add_items(kept)
    listed = {item["id"] for item in contents.items}
    contents.ignore("no manifest lists them", (name for name in pictures if name not in listed))
    merge_spellings(contents, lambda splits: not settings.keep_case)
    classes = {name for item in contents.items for name in labels_of(item)}
    vague = sorted(name for name in classes if labels.NO_VALUE.fullmatch(name))
    if vague:
        contents.warnings.append(
            f"{examples(vague)} is read as a class. If it means that there is no label, leave those cells empty"
        )
    return contents


class _Reader:
    def __init__(
        self, files: DatasetFiles, settings: LabelSettings, pictures: Sequence[str]
    ) -> None:
        self.contents = Contents([], class_layout([], multilabel=False))
        self._files = files
        self._settings = settings
        self._finder = Finder(dict.fromkeys(pictures))
        self._masks = functools.cache(lambda: masks_among(pictures, files))
        self._label_column = ""
        self._marked: dict[str, list[str]] = {}
        """For each manifest with a yes/no column for each class, those classes."""

    def _is_file(self, text: str) -> bool:
        return bool(text and self._finder.candidates(text))

    def entries(self, name: str, split: str) -> list[_Entry]:
        files, contents = self._files, self.contents
        if name not in files.present:
            there = [each for each in files.present if each.lower().endswith(table.SUFFIXES)]
            raise UserError(
                f"{files.key}.manifest: no such file: {files.root / name}. {nearest(name, there[:30])}"
            )
        rows = table.read(files.read(name), name, self._is_file)
        columns, rows = understand(rows, name, self._settings, self._is_file)
        (contents.warnings if columns.guessed else contents.notes).append(
            f"{name}: {columns.describe()}" + ". Set `columns` if that is wrong" * columns.guessed
        )
        contents.question(columns.doubt)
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
        if columns.group and (alone := [row.line for row in rows if not _group_of(row, columns)]):
            contents.warnings.append(
                f"{name}: {len(alone)} lines give no group: {examples(alone, 10)}"
            )
        labels, numbers = self._labels(rows, columns, name), values.read(rows, columns, name)
        splits = [split] * len(rows) if split else _splits(rows, columns, name, self._settings)
        self._notice_unread_marks(rows, columns, name, is_split=bool(split))
        entries = []
        for row, label, value, given in zip(rows, labels, numbers, splits, strict=True):
            file, group = row.text(columns.file), _group_of(row, columns)
            entries.append(_Entry(name, row.line, file, label, value, group, given))
        return entries

    def _labels(self, rows: list[Row], columns: Columns, name: str) -> Sequence[Cell | None]:
        if len(columns.label) > 1:
            self._check_marked(rows, columns, name)
            # A line of totals is listed later, as a file that is missing.
            rows = [r if self._is_file(r.text(columns.file)) else Row(r.line, []) for r in rows]
            return labels.ticked(rows, columns, name)
        if not columns.label:
            in_folders = not columns.doubt and "label" not in self._settings.columns
            return [None if in_folders else ""] * len(rows)
        self._label_column = columns.names[columns.label[0]]
        return [labels.cell_of(row, columns.label[0]) for row in rows]

    def _check_marked(self, rows: list[Row], columns: Columns, name: str) -> None:
        classes = self._marked[name] = [columns.names[n] for n in columns.label]
        first, theirs = next(iter(self._marked.items()))
        differing = sorted(set(classes) ^ set(theirs))
        if differing:
            self.contents.question(
                f"only one of {first} and {name} has a column of 0 and 1 for {examples(differing)}. "
                f"List the classes, as in `{columns.advice(label=columns.label)}`."
            )
        cells = {labels.tidied(text) for n in columns.label for text in {r.text(n) for r in rows}}
        if "-1" in cells and cells & {"0", ""}:
            self.contents.warnings.append(
                f"{name}: -1 is read as no, as 0 and an empty cell are. If it means uncertain, consider removing those rows"
            )

    def _notice_unread_marks(
        self, rows: list[Row], columns: Columns, name: str, *, is_split: bool
    ) -> None:
        """A yes/no column may give the split, or say whether the label holds, as in Open Images."""
        flags = [n for n in columns.unread_marks if split_in(columns.names[n])]
        if flags and not (is_split or columns.split or "split" in columns.given):
            self.contents.question(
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
        has_repeats = len({row.text(columns.file) for row in rows}) < len(rows)
        if "label" not in columns.given and has_repeats:
            self.contents.question(f"{problem}.")
        elif "label" not in columns.given or has_repeats:
            self.contents.warnings.append(
                problem.partition(". Otherwise")[0] if has_repeats else problem
            )

    def _file_of(self, entry: _Entry) -> str | None:
        found = self._finder.candidates(entry.written, (dirname(entry.manifest), ""))
        if len(found) > 1 and isinstance(entry.label, str):
            # Where every class folder has a 1.jpg, this is far quicker than the hints below.
            inside = self._finder.candidates(f"{entry.label}/{entry.written}")
            found = inside if 0 < len(inside) < len(found) else found
        hints: tuple[Callable[[str], bool], ...] = (
            lambda folder: split_named(folder) == entry.split,
            lambda folder: folded(folder) == folded(str(entry.label)),
            lambda folder: split_in(folder) == entry.split,
        )
        for hint in hints:
            if len(found) > 1:
                found = [name for name in found if any(map(hint, name.split("/")[:-1]))] or found
        if len(found) > 1:
            found = [name for name in found if name not in self._masks()] or found
        if len(found) > 1:
            raise UserError(
                f"{entry.place}: '{entry.written}' could be {examples(found)}. Give its folder and extension, or leave the others out with `ignore`."
            )
        return next(iter(found), None)

    def add_items(self, entries: list[_Entry]) -> None:
        settings, contents = self._settings, self.contents
        found = {n: name for n, entry in enumerate(entries) if (name := self._file_of(entry))}
        found = uncontested(found, {n: entries[n].written for n in found})
        if settings.label_pattern:
            for number in (number for number in found if entries[number].label is None):
                entries[number].label = settings.label_in(found[number])
        else:
            _label_by_folders(entries, found, last=settings.label_folder == "last")
        if "split" not in settings.columns and not any(entry.split for entry in entries):
            _split_by_folders(entries, found, contents)
        cells = [entries[n].label or "" for n in found]
        separator = settings.label_separator
        if not separator and settings.multilabel is not False:
            separator = labels.separator_in(cells, self._label_column)
        several = settings.multilabel or any(
            len(labels.classes_in(c, separator)) > 1 for c in cells
        )
        if several:
            between = f", with '{separator}' between them" if separator else ""
            guessed = separator in (",", " ") and not settings.label_separator
            (contents.warnings if guessed else contents.notes).append(
                f"a photo can have several labels{between}"
                + ". If not, set `multilabel: false`" * guessed
            )
        contents.layout["multilabel"] = bool(several)
        items: dict[tuple[str, str], tuple[Item, _Entry]] = {}
        for number, entry in enumerate(entries):
            item = Item(
                id=found.get(number) or as_path(entry.written), split=entry.split, sha256=None
            )
            # A missing file has no label, so that a line of totals adds no class.
            classes = labels.classes_in(entry.label or "", separator) if number in found else []
            if len(classes) > 1 and settings.multilabel is False:
                raise UserError(f"{entry.place}: it has several labels, and `multilabel` is false.")
            if classes or (several and entry.label is not None):
                item["label"] = sorted(classes) if several else classes[0]
            if number in found and any(value is not None for value in entry.values):
                item["values"] = entry.values
            if entry.group:
                item["group"] = entry.group
            earlier, first = items.setdefault((str(item["id"]), entry.split), (item, entry))
            if earlier is not item:
                self._unite(earlier, item, first, entry)
        contents.items = [items[key][0] for key in sorted(items)]
        missing = [entry for number, entry in enumerate(entries) if number not in found]
        if missing:
            contents.warnings.append(
                f"{len(missing)} listed files are not in {self._files.root}: "
                + examples(f"{entry.written} ({entry.place})" for entry in missing)
            )

    def _unite(self, earlier: Item, item: Item, first: _Entry, entry: _Entry) -> None:
        """Merge the second row for a file into the item `earlier`, and raise if the rows conflict."""
        both = f"{first.place} and line {entry.line} give {item['id']}"
        if earlier.get("group") != item.get("group"):
            raise UserError(f"{both} two groups. Keep one.")
        if "values" in item and earlier.setdefault("values", item["values"]) != item["values"]:
            raise UserError(f"{both} different values. Keep one.")
        classes = sorted({*labels_of(earlier), *labels_of(item)})
        if self.contents.layout["multilabel"] and "label" in item:
            earlier["label"] = classes
        elif "label" in item and len(set(map(folded, classes))) > 1:
            raise UserError(
                f"{both} the labels {examples(classes)}. Keep one, or set `multilabel: true` if it has both."
            )
        elif "label" in item:
            earlier["label"] = classes[0]


def _group_of(row: Row, columns: Columns) -> str:
    for number in columns.group:
        value = folded(labels.tidied(row.text(number)))
        if value:
            return value if len(columns.group) == 1 else f"{columns.names[number]} {value}"
    return ""


def _splits(rows: list[Row], columns: Columns, name: str, settings: LabelSettings) -> list[str]:
    """Return each row's split, as its split column gives it."""
    if not columns.split:
        return [UNSPLIT] * len(rows)
    texts = [labels.tidied(row.text(columns.split[0])) for row in rows]
    meant = {labels.tidied(key): split for key, split in settings.split_values.items()}
    heading = columns.names[columns.split[0]]
    flagged = split_in(heading) or (
        plain(heading).startswith("is") and split_named(plain(heading)[2:])
    )

    def split_of(text: str, place: str) -> str:
        if not text or text in meant or text.lower() == "unassigned":
            return meant.get(text, UNSPLIT)
        if flagged and not split_named(text):
            unflagged = "val" if flagged == "train" else "train"
            return flagged if labels.is_yes(text, place) else unflagged
        split = split_named(text)
        if split:
            return split
        if any(map(split_named, set(texts))) or len(set(texts)) == 1 or meant:
            advice = f"{nearest(text, SPLITS)} `split_values` gives a value its split, and"
        else:
            advice = (
                f"Say which split each value is, as in `split_values: {_likely_splits(texts)}`."
            )
        raise UserError(
            f"{place}: '{text}' is no split. {advice} `columns: {{split: null}}` leaves that column unread."
        )

    return [
        split_of(text, f"{name}, line {row.line}") for text, row in zip(texts, rows, strict=True)
    ]


def _likely_splits(texts: list[str]) -> str:
    """Suggest `split_values`: the commonest value is train, and the first two others val and test."""
    counts = Counter(filter(None, texts))
    others = sorted(counts.keys() - {counts.most_common(1)[0][0]})
    held_out = dict(zip(others, SPLITS[1:], strict=False))
    keys = {text: int(text) if text.isdecimal() else text for text in sorted(counts)[:12]}
    return as_yaml({key: held_out.get(text, "train") for text, key in keys.items()})


def _split_by_folders(entries: list[_Entry], found: Mapping[int, str], contents: Contents) -> None:
    """Take the splits from the files' folder names, for a manifest that gives no splits."""
    paths = set(map(dirname, found.values()))
    splits = {
        path: next(filter(None, map(split_named, path.split("/"))), UNSPLIT) for path in paths
    }
    if {"train"} < set(splits.values()) and UNSPLIT not in splits.values():
        contents.notes.append("the splits are those of the files' folders")
        for number, name in found.items():
            entries[number].split = splits[dirname(name)]


def _label_by_folders(entries: list[_Entry], found: Mapping[int, str], *, last: bool) -> None:
    """Take the classes from the files' folder names, for a manifest with no label column."""
    folders = {
        number: [part for part in name.split("/")[:-1] if not split_named(part)]
        for number, name in found.items()
        if entries[number].label is None
    }
    levels = zip(*folders.values(), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    for number, parts in folders.items():
        if len(parts) > shared:
            entries[number].label = [parts[-1 if last else shared]]
