"""Making items from a dataset's files, with the split and the class that their folders give."""

import re
from posixpath import dirname
from typing import TYPE_CHECKING

from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.folders.layout import UNLABELLED, Layout, SplitFolder
from trainmake.datasets.folders.tree import Folder
from trainmake.datasets.manifest import reader as manifest
from trainmake.datasets.manifest.table import SUFFIXES as LIST_SUFFIXES
from trainmake.datasets.names import folded, merge_spellings
from trainmake.datasets.split_names import UNSPLIT
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item

if TYPE_CHECKING:
    from trainmake.datasets.folders.settings import ImageFolder


def read(
    names: list[str], files: DatasetFiles, settings: "ImageFolder", contents: Contents
) -> None:
    layout = Layout(files, settings, contents)
    parts = layout.parts(Folder.of(names))
    last = settings.label_folder == "last"
    if settings.label_pattern:
        labels = _by_pattern(names, settings, contents, files.key)
    else:
        labels = {n: label for part in parts for n, label in _labels(part.folder, last).items()}
        if settings.splits != {}:
            labels = _without_placeholders(labels, contents)
    trained = (name for part in parts if part.split == "train" for name in part.folder.all_files())
    classes = {folded(labels[name]) for name in trained if name in labels}
    if len(classes) > 1:
        for part in [part for part in parts if _lacks_labels(part, labels, classes)]:
            listed = _side_list(part, classes, files, settings, contents)
            if listed:
                labels = {
                    n: label for n, label in labels.items() if not n.startswith(part.folder.path)
                }
                labels |= listed
            elif settings.splits is None:
                layout.leave_out(part.folder, "it has no labels, and the training photos have")
                parts.remove(part)
    if settings.splits is None:
        _note_splits(parts, contents)
    if not last and not settings.label_pattern:
        _notice_nesting(parts, settings, contents)
    splits = {name: part.split for part in parts for name in part.folder.all_files()}
    for name in (name for name in names if name in splits):
        item = Item(id=name or files.root.name, split=splits[name], sha256=None)
        if name in labels:
            item["label"] = labels[name]
        if not name:
            item["file"] = name
        contents.items.append(item)
    # Case variants within one split are deliberate. In different splits, they are a typo.
    merge_spellings(
        contents,
        lambda splits: (
            not settings.keep_case and sum(map(len, splits)) == len(set().union(*splits))
        ),
    )


def _labels(folder: Folder, last: bool) -> dict[str, str]:
    return {
        name: below.name if last else top.name
        for top in folder.folders.values()
        for below in top.walk()
        for name in below.files
    }


def _by_pattern(
    names: list[str], settings: "ImageFolder", contents: Contents, key: str
) -> dict[str, str]:
    labels = {name: label for name in names if (label := settings.label_in(name))}
    if not labels:
        raise UserError(
            f"{key}.label_pattern captures nothing from any id, such as {examples(names)}."
        )
    others = [name for name in names if name not in labels]
    if others:
        contents.warnings.append(
            f"`label_pattern` captures nothing from {len(others)} ids, so they have no label: {examples(others)}"
        )
    return labels


def _without_placeholders(labels: dict[str, str], contents: Contents) -> dict[str, str]:
    """Drop the classes whose folders' names, such as `no_label`, say that they are none."""
    classes = set(labels.values())
    placeholders = sorted(filter(UNLABELLED.fullmatch, classes))
    if not 0 < len(placeholders) < len(classes) - 1:
        return labels  # beside one other class, as in sorted/ and unsorted/, it is the second
    contents.warnings.append(
        f"the photos in {examples(placeholders)}/ are read as unlabelled. If that is a class, set `splits: {{}}`"
    )
    return {name: label for name, label in labels.items() if label not in placeholders}


def _lacks_labels(part: SplitFolder, labels: dict[str, str], classes: set[str]) -> bool:
    """Whether a held-out folder has no subfolders, or only one that is not a training class."""
    if part.split in ("train", UNSPLIT) or not part.folder.path:
        return False
    found = {folded(labels[name]) for name in part.folder.all_files() if name in labels}
    return len(found) < 2 and found.isdisjoint(classes)


def _side_list(
    part: SplitFolder,
    classes: set[str],
    files: DatasetFiles,
    settings: "ImageFolder",
    contents: Contents,
) -> dict[str, str] | None:
    """Read an unlabelled held-out folder's labels from a list file inside it, as in Tiny ImageNet."""
    lists = (n for n in files.present if f"{dirname(n)}/" == part.folder.path)
    for name in (name for name in lists if name.lower().endswith(LIST_SUFFIXES)):
        try:
            items = manifest.read({UNSPLIT: name}, part.folder.all_files(), files, settings).items
        except UserError:
            continue  # this file is not a list of labels
        labels = {str(item["id"]): str(item["label"]) for item in items if "label" in item}
        if labels and classes >= set(map(folded, labels.values())):
            contents.notes.append(f"{name} gives the labels of {part.folder.path}")
            return labels
    return None


def _note_splits(parts: list[SplitFolder], contents: Contents) -> None:
    given = {
        f"{part.folder.path} is {part.split}" for part in parts if part.split and part.folder.path
    }
    if given:
        contents.notes.append(examples(sorted(given), 6))


def _notice_nesting(parts: list[SplitFolder], settings: "ImageFolder", contents: Contents) -> None:
    """Report ambiguous nesting, as in Fruit/Apple/ and Fruit/Pear/, but not cat/2024/ and dog/2024/."""
    pairs = {
        (top.name, below.name): below.path
        for part in parts
        for top in part.folder.folders.values()
        for below in top.walk()
        if below.files and below is not top
    }
    tops, lasts = ({pair[side] for pair in pairs} for side in (0, 1))
    repeated = 2 * len(lasts) <= len(pairs) and len(lasts) <= len(tops)
    # Years and numbered batches are no classes, but colour/apple/ beside grey/apple/ may be.
    are_numbered = all(re.search(r"\d|^(images?|imgs?|photos?)$", name.lower()) for name in lasts)
    if settings.label_folder == "first" or len(pairs) == len(tops) or (repeated and are_numbered):
        return
    problem = (
        f"the class folders have folders inside them, such as {examples(sorted(pairs.values()))}. Set `label_folder: "
        f"first` for the outer ones ({examples(sorted(tops))}), or `label_folder: last` for the {len(lasts)} inner ones."
    )
    if repeated:
        contents.warnings.append(problem)
    else:
        contents.question(problem)
