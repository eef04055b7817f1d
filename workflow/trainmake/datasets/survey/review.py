"""A last look at a reading's result, as a person would take it, whichever way it was reached."""

import re
from collections import Counter
from posixpath import basename

from trainmake.datasets.lines import line
from trainmake.datasets.names import matcher
from trainmake.datasets.survey.conclusions import Survey
from trainmake.datasets.survey.guessing import is_json
from trainmake.datasets.survey.manifests import recombine
from trainmake.errors import examples
from trainmake.tables.index import Contents, file_of
from trainmake.targets.classes import labels_of

_JOINS = " +&,/_"
_IN_NAMES = r"([^/]*?[^\W\d_])[^\w/]*_?\d+\.\w+$"
"""A class's name before the number that ends a file's name, as in cat.7.jpg."""


def of_classes(survey: Survey) -> None:
    """Question classes that are unlikely to be what the user meant."""
    contents, reading = survey.contents, survey.reading
    labelled = [item for item in contents.items if "label" in item]
    counts = Counter(name for item in labelled for name in labels_of(item))
    records = list(filter(is_json, counts))
    if records:
        contents.question(
            f"its classes are JSON, such as {records[0][:80]}. Export the labels as CSV, with a class's name in each cell."
        )
    if reading.manifest and reading.multilabel is not False and not reading.label_separator:
        _notice_combinations(contents, list(counts))
    if len(counts) < 2 and not reading.label_pattern and not contents.layout.get("values"):
        _notice_names(contents)
    everywhere = [name for name, count in counts.items() if count == len(labelled) >= 10]
    if everywhere and contents.layout["multilabel"] and not contents.layout.get("has_boxes"):
        contents.warnings.append(
            f"every photo has {examples(everywhere)}, so there is nothing to learn, and the score is flattered"
        )


def _notice_combinations(contents: Contents, names: list[str]) -> None:
    for separator in _JOINS:
        joined = [
            name for name in names if separator in name and not re.fullmatch(r"\d+,\d+", name)
        ]
        made_up = [n for n in joined if {part.strip() for part in n.split(separator)} <= {*names}]
        if made_up or (joined and separator != "_" and recombine(names, separator)):
            contents.question(
                f"classes such as {examples(made_up or joined)} look like combinations of others. With "
                f"`label_separator: '{separator}'`, a photo has each part as a label. With `multilabel: false`, each whole name is a class."
            )


def _notice_names(contents: Contents) -> None:
    """Suggest `label_pattern`, where nothing else gives classes and the files' names could."""
    names = dict.fromkeys(map(file_of, contents.items))
    found = (re.match(_IN_NAMES, basename(name)) for name in names)
    labels = {name: match[1] for name, match in zip(names, found, strict=True) if match}
    if 1 < len(set(labels.values())) <= len(labels) / 4 and 2 * len(labels) > len(names):
        firsts = {label: name for name, label in reversed(labels.items())}
        shown = examples(f"{name} is {label}" for label, name in sorted(firsts.items()))
        contents.question(
            f"the folders give fewer than two classes, but the files' names may. With `label_pattern: '{_IN_NAMES}'`, {shown}."
        )


def of_ignore(survey: Survey) -> None:
    """Warn of an entry under `ignore` that matches nothing, and would match inside other folders."""
    names = survey.files.present
    for entry in survey.settings.ignore:
        deeper = f"*/{entry.removeprefix('./')}"
        if not any(map(matcher([entry]), names)) and any(map(matcher([deeper]), names)):
            survey.contents.warnings.append(
                f"`{entry}` under `ignore` matches no file, since a path starts at `path`. To match it in any folder, set {line('ignore', [deeper])}"
            )
