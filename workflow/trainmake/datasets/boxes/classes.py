"""One list of classes for all of a dataset's annotation files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from trainmake.datasets.files import DatasetFiles, as_text, inside
from trainmake.datasets.forms.documents import as_record, parse_json, records
from trainmake.datasets.forms.settings import BoxSettings
from trainmake.datasets.forms.sheet import AnnotationFile, Sheet, class_name
from trainmake.datasets.names import merged_spellings
from trainmake.errors import UserError, examples, first_line
from trainmake.tables.index import Contents

_MOST_UNNAMED = 10_000
"""The limit on a class's number where no file names the classes."""


def parse_yaml(name: str, files: DatasetFiles) -> dict[str, Any]:
    try:
        # This loader leaves every value as text, so that a class called `no` stays one.
        return as_record(yaml.load(as_text(files.read(name)), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as fault:
        line = getattr(fault, "problem_mark", None)
        place = f"{files.root / name}" + (f", line {line.line + 1}" if line else "")
        problem = getattr(fault, "problem", None) or first_line(fault)
        raise UserError(f"{place} is not valid YAML: {problem}.") from None


def listed_in(name: str, files: DatasetFiles) -> dict[int, str]:
    """Return each number's class, from YOLO's data.yaml, Label Studio's notes.json, or a name on each line."""
    if name not in files.present:
        raise UserError(f"{files.key}.box_classes: no such file: {files.root / name}.")
    names: Any
    if name.lower().endswith((".yaml", ".yml")):
        names = parse_yaml(name, files).get("names")
    elif name.lower().endswith(".json"):
        categories = records(as_record(parse_json(files.read(name), name)).get("categories"))
        names = {each.get("id"): str(each.get("name")) for each in categories}
    else:
        names = as_text(files.read(name)).rstrip().splitlines()
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(
        str(id_).isdecimal() and isinstance(each, str) for id_, each in names.items()
    ):
        raise UserError(f"{files.root / name}: `names` needs a list of the classes' names.")
    return dict(sorted((int(id_), class_name(each) or str(id_)) for id_, each in names.items()))


def _labels(sheet: Sheet) -> list[Any]:
    return [*(box.label for box in sheet.boxes if box.label is not None), *sheet.tags]


def _numbered(
    sheets: Sequence[Sheet], files: DatasetFiles, settings: BoxSettings, contents: Contents
) -> dict[int, str]:
    """Return the names of the numbers in sheets whose files do not explain them."""
    boxes = [(s, box) for s in sheets for box in s.boxes if isinstance(box.label, int)]
    origin = settings.box_classes
    if isinstance(origin, str):
        names = listed_in(inside(files.root, origin), files)
    elif origin:
        origin, names = "`box_classes`", dict(enumerate(map(class_name, origin)))
    else:
        count = min(max((box.label + 1 for _, box in boxes), default=0), _MOST_UNNAMED)
        origin, names = "a dataset without names", {number: str(number) for number in range(count)}
        contents.notes += ["no file names the classes, so they are numbers"] * bool(count)
    for sheet, box in (each for each in boxes if each[1].label not in names):
        raise UserError(
            f"{files.key}: {sheet.where(box.place)} has class {box.label}, and {origin} has "
            f"only {len(names)} classes, from 0. Add its name, or correct the row."
        )
    return names


def unite(
    parsed: Sequence[AnnotationFile], files: DatasetFiles, settings: BoxSettings, contents: Contents
) -> dict[Any, str]:
    """Return the classes' names by their ids, in order, and give those ids to every sheet.

    The files' own ids are kept if they agree on them. Otherwise a class's id is its name.
    """
    unexplained = [sheet for each in parsed if each.classes is None for sheet in each.sheets]
    numbered = _numbered(unexplained, files, settings, contents)
    tables = [each.classes for each in parsed if each.classes is not None]
    tables += [numbered] * bool(numbered)
    has_names = any(isinstance(label, str) for sheet in unexplained for label in _labels(sheet))
    if tables and not has_names and _agree(tables):
        classes = {id_: name for table in tables for id_, name in table.items()}
        classes = dict(
            sorted(classes.items(), key=lambda each: (isinstance(each[0], str), each[0]))
        )
    else:
        for each in parsed:
            _relabel(each.sheets, numbered if each.classes is None else each.classes)
        sheets = [sheet for each in parsed for sheet in each.sheets]
        used = [label for sheet in sheets for label in _labels(sheet)]
        used += [name for table in tables for name in table.values()]
        renamed = merged_spellings(((name, "") for name in used), lambda _: True, contents.warnings)
        _relabel(sheets, renamed)
        classes = {name: name for name in sorted({renamed.get(name, name) for name in used})}
    _give_classless_a_class(parsed)
    return classes


def refuse_renamed(parsed: Sequence[tuple[str, AnnotationFile]], key: str) -> None:
    """Raise if a held-out file gives a training class's id a name that train lacks. Each file comes after its split."""
    trained = {
        pair for split, each in parsed if split == "train" for pair in (each.classes or {}).items()
    }
    ids, names = ({pair[side] for pair in trained} for side in (0, 1))
    held_out = (each.classes or {} for split, each in parsed if split in ("val", "test"))
    for id_, name in (pair for table in held_out for pair in table.items()):
        if id_ in ids and name not in names:
            pairs = [*(pair for pair in trained if pair[0] == id_), (id_, name)]
            raise UserError(
                f"{key}: the splits' categories differ: {examples(pairs)}. Give both files one list."
            )


def _agree(tables: Sequence[Mapping[Any, str]]) -> bool:
    """A file may list only the classes that it uses."""
    listed = [set(table.items()) for table in tables]
    everywhere, anywhere = set.intersection(*listed), set.union(*listed)
    ids, names = (Counter(pair[side] for pair in anywhere) for side in (0, 1))
    return all(ids[id_] == names[name] == 1 for id_, name in anywhere - everywhere)


def _relabel(sheets: Sequence[Sheet], new: Mapping[Any, Any]) -> None:
    for sheet in sheets if new else ():
        sheet.boxes = [box._replace(label=new.get(box.label, box.label)) for box in sheet.boxes]
        sheet.tags = [new.get(tag, tag) for tag in sheet.tags]


def _give_classless_a_class(parsed: Sequence[AnnotationFile]) -> None:
    """A region that is not to be scored may have no class. It counts as one of the commonest."""
    sheets = [sheet for each in parsed for sheet in each.sheets]
    counts = Counter(box.label for sheet in sheets for box in sheet.boxes)
    if not counts.pop(None, 0):
        return
    _relabel(sheets, {None: max(counts, key=counts.__getitem__, default=None)})
    for sheet in sheets:
        sheet.boxes = [box for box in sheet.boxes if box.label is not None]
