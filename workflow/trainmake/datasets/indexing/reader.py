"""Making the items from the files that a reading names, and giving them their targets."""

import re
from typing import TYPE_CHECKING

from trainmake.datasets import groups, media
from trainmake.datasets.boxes.reader import BoxReader, correction_files
from trainmake.datasets.files import DatasetFiles, inside
from trainmake.datasets.indexing import corrections, evidence, split_lists
from trainmake.datasets.lines import line
from trainmake.datasets.manifest import reader as manifest
from trainmake.datasets.masks.reader import MaskReader
from trainmake.datasets.names import class_layout, matcher, merged_spellings
from trainmake.datasets.patterns import Match, matches
from trainmake.errors import UserError, examples
from trainmake.tables.index import TAUGHT, UNSPLIT, Contents, Item, file_of
from trainmake.targets.classes import labels_of

if TYPE_CHECKING:
    from trainmake.datasets.photos.settings import Photos


def follow(files: DatasetFiles, reading: "Photos", contents: Contents) -> None:
    """Fill `contents` with the items, each in the split that the data gives it, if any."""
    contents.layout |= class_layout([], multilabel=False)
    pictures = usable_pictures(files, reading)
    masks = matches(pictures, reading.masks, reading.split_values, f"{files.key}.masks")
    unlabelled = unlabelled_among(pictures, files, reading)
    others = [name for name in pictures if name not in masks and name not in unlabelled]
    photos = stated_photos(others, files, reading)
    unmatched = [name for name in others if name not in photos]
    contents.ignore("they match no pattern", unmatched)
    if not (reading.manifest or reading.annotations):
        contents.warn_of(unmatched, "pictures match no pattern under `photos`, and are left out")

    items = {name: _item(name, match, files, reading) for name, match in photos.items()}
    contents.items = list(items.values())
    if reading.manifest:
        manifest.read(items, files, reading, contents)
    returned, boxes = correction_files(files, reading), None
    if reading.annotations or returned:
        boxes = BoxReader(photos, unlabelled, returned, files, reading, contents)
    if reading.splits:
        split_lists.apply(list(photos), files, reading, contents)
    contents.items += (Item(id=name, split="train", sha256=None) for name in unlabelled)
    stride = reading.frame_stride or (1 if reading.annotations else media.USUAL_STRIDE)
    media.examine(contents, files, stride, reading.max_pixels)
    if boxes:
        boxes.correct_labels()
    _give_groups(list(photos), files, reading, contents)
    _settle_classes(files, reading, contents)

    has_own_labels = len(contents.layout["classes"]) > 1 or contents.layout.get("values")
    if boxes:
        boxes.give()
    if masks:
        with corrections.kept(boxes.corrected() if boxes else (), contents):
            MaskReader(files, reading, contents).read(masks, photos)
    if TAUGHT in contents.wanted:
        media.give_sizes(contents.items, files)
    elif not has_own_labels:
        _leave_out_bare_splits(contents)
    _list_other_files(files, reading, contents)


def usable_pictures(files: DatasetFiles, reading: "Photos") -> list[str]:
    """Return the pictures and videos that `ignore` leaves, and raise if there are none."""
    is_ignored = matcher(reading.ignore)
    pictures = [name for name in media.among(files) if not is_ignored(name)]
    if not pictures:
        contents = Contents([], {})
        _list_other_files(files, reading, contents)
        others = "".join(
            f" It has {len(names)} other files, such as {examples(names)}: {reason}."
            for reason, names in contents.ignored.items()
        )
        raise UserError(f"{files.key}: there are no images in {files.root}.{others}")
    return pictures


def unlabelled_among(
    pictures: list[str], files: DatasetFiles, reading: "Photos"
) -> dict[str, None]:
    if not reading.unlabelled:
        return {}
    folder = inside(files.root, reading.unlabelled)
    found = dict.fromkeys(name for name in pictures if name.startswith(f"{folder}/"))
    if not found:
        raise UserError(f"{files.key}.unlabelled: there are no photos in {files.root / folder}.")
    return found


def stated_photos(pictures: list[str], files: DatasetFiles, reading: "Photos") -> dict[str, Match]:
    if not pictures:
        raise UserError(f"{files.key}: there are no photos in {files.root}, only masks.")
    photos = matches(pictures, reading.photos or "**", reading.split_values, f"{files.key}.photos")
    if not photos:
        raise UserError(
            f"{files.key}: no picture in {files.root} matches {line('photos', reading.photos)}. Their paths are such as "
            f"{examples(pictures)}. A wildcard or `*` stays inside one folder's name, and `**` stands for any folders."
        )
    return photos


def _item(name: str, match: Match, files: DatasetFiles, reading: "Photos") -> Item:
    split = UNSPLIT if reading.splits == {} else match.split
    item, label = Item(id=name or files.root.name, split=split, sha256=None), None
    if not reading.label_pattern:
        label = match.wildcards.get("label")
    elif captured := re.search(reading.label_pattern, name):
        label = captured[1]
    if label and label not in (reading.placeholders or ()):
        item["label"] = label
    if "group" in match.wildcards:
        item["group"] = match.wildcards["group"]
    if not name:
        item["file"] = name
    return item


def _give_groups(
    photos: list[str], files: DatasetFiles, reading: "Photos", contents: Contents
) -> None:
    owners = manifest.groups_in_tables(photos, files, reading)
    for item in (item for item in contents.items if file_of(item) in owners):
        item["group"] = owners[file_of(item)]
    if reading.group_pattern:
        groups.by_pattern(contents, reading.group_pattern, files.key)


def _settle_classes(files: DatasetFiles, reading: "Photos", contents: Contents) -> None:
    """Merge the labels' spellings, and list the classes in the layout."""
    labelled = [item for item in contents.items if "label" in item]
    if reading.label_pattern:
        others = [file_of(item) for item in contents.items if "label" not in item]
        if not labelled:
            raise UserError(
                f"{files.key}.label_pattern captures nothing from any id, such as {examples(others)}."
            )
        contents.warn_of(others, "ids have no label, since `label_pattern` captures nothing")

    def is_one_class(splits: list[set[str]]) -> bool:
        # Folders that differ only in case are deliberate within one split, and a typo between splits.
        are_apart = sum(map(len, splits)) == len(set().union(*splits))
        return not reading.keep_case and (are_apart or bool(reading.manifest))

    used = ((name, item["split"]) for item in labelled for name in labels_of(item))
    renamed = merged_spellings(used, is_one_class, contents.warnings)
    multilabel = bool(contents.layout["multilabel"] or reading.multilabel)
    for item in labelled:
        names = sorted({renamed.get(name, name) for name in labels_of(item)})
        item["label"] = names if multilabel else names[0]
    evidence.of_copies(contents, reading.multilabel)
    classes = sorted({name for item in contents.items for name in labels_of(item)})
    if reading.manifest and all(name.isdecimal() for name in classes):
        classes.sort(key=int)  # so that class 10 is the model's output 10
    contents.layout |= class_layout(classes, multilabel=multilabel)
    evidence.of_held_out_classes(contents, reading.placeholders or [])


def _leave_out_bare_splits(contents: Contents) -> None:
    """A competition's test photos come without their boxes or masks, so they can score nothing."""
    having = {item["split"] for item in contents.items if "mask" in item or "boxes" in item}
    lacking = {"val", "test"} - having if having else set()
    bare = [file_of(item) for item in contents.items if item["split"] in lacking]
    contents.items = [item for item in contents.items if item["split"] not in lacking]
    contents.ignore("their split has no boxes or masks", bare)
    contents.warn_of(bare, "held-out photos are ignored, since their split has no boxes or masks")


def _list_other_files(files: DatasetFiles, reading: "Photos", contents: Contents) -> None:
    is_ignored, pictures = matcher(reading.ignore), set(media.among(files))
    seen = {*files.hashed, *(name for names in contents.ignored.values() for name in names)}
    for name in (name for name, *_ in files.listing.files if name not in seen):
        if is_ignored(name):
            contents.ignore("`ignore` names them", [name])
        elif name not in pictures:
            reason = "camera RAW is not supported" if media.is_raw(name) else "they are no pictures"
            contents.ignore(reason, [name])
