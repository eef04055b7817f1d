"""A last look at a reading's result, as a person would take it, whichever way it was reached."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from trainmake.datasets.groups import bare_group
from trainmake.datasets.manifest.labels import is_json, recombine
from trainmake.datasets.manifest.settings import LabelSettings
from trainmake.datasets.names import PART_WORDS
from trainmake.datasets.split_names import split_named
from trainmake.errors import examples
from trainmake.tables.index import Contents, Item, content_of, file_of
from trainmake.targets.classes import labels_of

_JOINS = " +&,/_"
_IN_NAMES = r"([^/]*?[^\W\d_])[^\w/]*_?\d+\.\w+$"
"""A class's name before the number that ends a file's name, as in cat.7.jpg."""


def of_classes(contents: Contents, settings: LabelSettings) -> None:
    """Question classes that are unlikely to be what the user meant."""
    labelled = [item for item in contents.items if "label" in item]
    counts = Counter(name for item in labelled for name in labels_of(item))
    records = list(filter(is_json, counts))
    if records:
        contents.question(
            f"its classes are JSON, such as {records[0][:80]}. Export the labels as CSV, with a class's name in each cell."
        )
    if settings.manifest:
        _notice_combinations(contents, list(counts), settings)
    elif settings.label_folder != "first" and not settings.label_pattern:
        _notice_parts(contents, list(counts))
    if len(counts) < 2 and not settings.label_pattern and not settings.columns.get("value"):
        _notice_names(contents)
    everywhere = [name for name, count in counts.items() if count == len(labelled) >= 10]
    if everywhere and contents.layout["multilabel"]:
        contents.warnings.append(
            f"every photo has {examples(everywhere)}, so there is nothing to learn, and the score is flattered"
        )
    torn = _disagreeing(labelled, _content, lambda item: str(labels_of(item)))
    if torn:
        contents.warnings.append(
            f"{len(torn)} photos are there twice, under different labels: {examples(torn, 10)}. "
            "Keep one copy, or give both labels in a `manifest`"
        )


def _content(item: Item) -> object:
    return item["sha256"] and content_of(item)


def _notice_combinations(contents: Contents, names: list[str], settings: LabelSettings) -> None:
    if settings.multilabel is False or settings.label_separator:
        return
    for separator in _JOINS:
        joined = [name for name in names if separator in name]
        made_up = [n for n in joined if {part.strip() for part in n.split(separator)} <= {*names}]
        if made_up or (separator != "_" and recombine(names, separator)):
            contents.question(
                f"classes such as {examples(made_up or joined)} look like combinations of others. With "
                f"`label_separator: '{separator}'`, a photo has each part as a label. With `multilabel: false`, each whole name is a class."
            )


def _notice_parts(contents: Contents, names: list[str]) -> None:
    """Numbered parts of a download, and folders named after splits, are seldom classes."""
    parts = [name for name in names if re.search(rf"(?<![a-z]){PART_WORDS}$", name.lower())]
    if len(names) > 1 and (len(parts) == len(names) or all(map(split_named, names))):
        contents.question(
            f"the folders {examples(names)} look like parts of one download, and not like classes. Give the labels with "
            "`manifest` or `label_pattern`. If they are the classes, set `label_folder: first`."
        )


def _notice_names(contents: Contents) -> None:
    """Suggest `label_pattern`, where nothing else gives classes and the files' names could."""
    found = {file_of(item): re.search(_IN_NAMES, file_of(item)) for item in contents.items}
    labels = {name: match[1] for name, match in found.items() if match}
    if 1 < len(set(labels.values())) <= len(labels) / 4 and 2 * len(labels) > len(found):
        firsts = {label: name for name, label in reversed(labels.items())}
        shown = examples(f"{name} is {label}" for label, name in sorted(firsts.items()))
        contents.question(
            f"the folders give fewer than two classes, but the files' names may. With `label_pattern: '{_IN_NAMES}'`, {shown}."
        )


def of_splits(contents: Contents) -> None:
    """Warn of photos that belong together and are in different splits."""

    def split(item: Item) -> str:
        return item["split"]

    torn = _disagreeing(contents.items, bare_group, split)
    if torn:
        contents.warnings.append(
            f"{len(torn)} groups differ from another only in their folders, and are in different splits: {examples(torn)}. "
            "If those are one, leave the folders out of `group_pattern`'s capture, as `([^/]*)` does and `(.*)` does not"
        )


def _disagreeing(
    items: Iterable[Item], key: Callable[[Item], object], value: Callable[[Item], str]
) -> list[str]:
    """Name a pair of items for each key that has items with different values. A false key is skipped."""
    seen: dict[object, dict[str, str]] = defaultdict(dict)
    for item in items:
        shared = key(item)
        if shared:
            seen[shared].setdefault(value(item), file_of(item))
    pairs = (" and ".join(list(names.values())[:2]) for names in seen.values() if len(names) > 1)
    return list(dict.fromkeys(pairs))
