"""The splits that the key `splits` gives, as folders or as text files that list photos."""

import re
from collections.abc import Sequence
from posixpath import dirname
from typing import TYPE_CHECKING

from trainmake.datasets.files import DatasetFiles, as_text, inside
from trainmake.datasets.finding import Finder, as_path, nearest_to
from trainmake.datasets.patterns import by_split
from trainmake.errors import UserError, examples, nearest
from trainmake.tables.index import Contents, file_of

if TYPE_CHECKING:
    from trainmake.datasets.photos.settings import Photos


def listed(data: bytes, file: str, finder: Finder) -> dict[str, list[str]]:
    """Return the photos that each line of a list names. A line may have more after the name."""

    def photos(text: str) -> list[str]:
        forms = (text, *(re.split(marks, text)[0].strip('"') for marks in ("[,;\t]", " ")))
        found = (finder.candidates(form, [dirname(file), ""]) for form in forms if form)
        return nearest_to(file, next(filter(None, found), []))

    return {text: photos(text) for text in map(str.strip, as_text(data).splitlines()) if text}


def apply(
    photos: Sequence[str], files: DatasetFiles, reading: "Photos", contents: Contents
) -> None:
    """Give each item its split. One that no entry holds is left out, unless nothing says what train is."""
    finder, entries = Finder(dict.fromkeys(photos)), []
    for split, written in by_split(reading.splits):
        place = inside(files.root, as_path(written))
        if place in files.present:
            held = _in_list(place, finder, files, contents)
        else:
            held = {name for name in photos if place == "." or name.startswith(f"{place}/")}
        if not held:
            folders = (name for name in files.folders if name.count("/") == place.count("/"))
            raise UserError(
                f"{files.key}.splits.{split}: there are no images in {files.root / place}. {nearest(place, folders)}"
            )
        entries.append((split, place, held))

    owners: dict[str, int] = {}
    for number, (split, place, held) in enumerate(entries):
        # A part of an earlier entry is carved out of it, as val.txt is of trainval.txt.
        whole = {n for n in range(number) if held < entries[n][2]}
        kept = {name for name in held if name in owners and owners[name] not in whole}
        shared = sorted(name for name in kept if entries[owners[name]][0] != split)
        contents.warn_of(shared, f"photos of {place} are in an earlier split too, where they stay")
        owners |= dict.fromkeys(held - kept, number)

    has_train = entries[0][0] == "train"
    unlisted = [file_of(i) for i in contents.items if has_train and file_of(i) not in owners]
    contents.items = [i for i in contents.items if not has_train or file_of(i) in owners]
    for item in contents.items:
        item["split"] = entries[owners[file_of(item)]][0] if file_of(item) in owners else "train"
    contents.ignore("they are not in `splits`", unlisted)
    if any(place in files.present for _, place, _ in entries):
        contents.warn_of(unlisted, "photos are in no split's list, and are ignored")


def _in_list(file: str, finder: Finder, files: DatasetFiles, contents: Contents) -> set[str]:
    found = listed(files.read(file), file, finder)
    lost = [text for text, photos in found.items() if not photos]
    if lost:
        problem = f"{len(lost)} of the {len(found)} lines in {file} name no photo: {examples(lost)}"
        if len(lost) == len(found):
            raise UserError(f"{files.key}: {problem}. Correct the list, or remove it.")
        contents.warnings.append(problem)
    return {name for photos in found.values() for name in photos}
