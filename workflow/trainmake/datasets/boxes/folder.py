"""A folder of photos that each have an annotation file: pairing the two, and making the index."""

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from posixpath import basename, dirname, splitext

from trainmake.datasets import media, review
from trainmake.datasets.boxes import placing
from trainmake.datasets.boxes.settings import AnnotatedPhotos, BoxSettings
from trainmake.datasets.boxes.sheet import Sheet
from trainmake.datasets.files import DatasetFiles, as_text
from trainmake.datasets.finding import as_path
from trainmake.datasets.homes import Home, PhotoFinder
from trainmake.datasets.masks import tiling
from trainmake.datasets.names import class_layout, folded, merge_spellings
from trainmake.datasets.split_names import UNSPLIT, split_of_folder
from trainmake.decoders import imagefile
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item

_BY_CONTENT = re.compile(r"(jpeg)?images?|imgs?|photos|labels?|ann(ot(ation)?)?s?|xmls?|jsons?")
"""The names of folders that say only what kind of file they hold."""
_COMPANIONS = re.compile(
    r"(?:^|/)(?:segmentation(?:class|object)\w*|\w*visuali[sz]ation|masks)/", re.I
)
"""Tools keep masks and previews in these folders, under their photos' names."""


def stem(name: str) -> str:
    return folded(splitext(basename(name))[0])


@functools.lru_cache(maxsize=1 << 16)
def _home(folder: str) -> Home:
    parts = (part for part in folded(folder).split("/") if not _BY_CONTENT.fullmatch(part))
    return Home(tuple(filter(None, parts)), split_of_folder(folder))


def photos_among(names: Iterable[str]) -> list[str]:
    pictures = [name for name in names if splitext(name)[1].lower() in imagefile.SUFFIXES]
    # A class may be called masks too, so a companion must have a photo of its name.
    stems = {stem(name) for name in pictures if not _COMPANIONS.search(name)}
    return [name for name in pictures if not (_COMPANIONS.search(name) and stem(name) in stems)]


def unlabelled_photos(files: DatasetFiles, settings: BoxSettings) -> list[str]:
    folder = settings.unlabelled_folder(files.root)
    if folder is None:
        return []
    found = photos_among(n for n in files.present if n.startswith(f"{folder}/"))
    if not found:
        raise UserError(f"{files.key}.unlabelled: there are no photos in {files.root / folder}.")
    return found


class AnnotatedFolder:
    def __init__(self, files: DatasetFiles, settings: AnnotatedPhotos) -> None:
        self.files, self.settings = files, settings
        self.contents = Contents([], {})
        self.sheets: dict[str, Sheet] = {}
        """Each annotated photo's sheet, by the photo's name."""
        self._unlabelled = unlabelled_photos(files, settings)
        self.photos = sorted(set(photos_among(files.present)).difference(self._unlabelled))
        if not self.photos:
            raise UserError(f"{files.key}: there are no photos in {files.root}.")
        homes = {name: _home(dirname(name)) for name in self.photos}
        self._finder = PhotoFinder({name: stem(name) for name in self.photos}, homes)
        self._orphans: list[str] = []

    def named(self, suffix: str) -> list[str]:
        return [name for name in self.files.present if name.lower().endswith(suffix)]

    def namesakes(self, folder: str, wanted: str) -> list[str]:
        """Return the photos with the stem `wanted`, from the photos' folder that is most like `folder`."""
        return self._finder.nearest(wanted, _home(folder))

    def photo_of(self, file: str, name: str | None = None) -> str | None:
        """Find an annotation file's photo by `name`, which by default is the file's own without its ending."""
        name = stem(file) if name is None else folded(basename(as_path(name)))
        # Some tools add their ending to the photo's whole name, as in cat.jpg.xml.
        stems = [name, *map(stem, photos_among([name]))]
        found = next(filter(None, (self.namesakes(dirname(file), each) for each in stems)), [])
        exact = [each for each in found if folded(basename(each)) == name]
        found = exact or found
        if len(found) > 1:
            raise UserError(
                f"{self.files.key}: {file} could belong to any of {examples(found)}. Keep one of those photos, or rename the others."
            )
        return next(iter(found), None)

    def pair(self, sheets: Sequence[Sheet], what: str) -> None:
        """Give each sheet to the photo of its file's name, or else to an unclaimed photo that it names."""
        by_own_name = [(sheet, self.photo_of(sheet.file)) for sheet in sheets]
        for sheet, photo in by_own_name:
            if photo:
                self._give(photo, sheet)
        claimed, renamed = set(self.sheets), []
        for sheet in (sheet for sheet, photo in by_own_name if not photo):
            photo = self.photo_of(sheet.file, sheet.photo) if sheet.photo else None
            if photo and photo not in claimed:
                self._give(photo, sheet)
                renamed.append(f"{sheet.file} is of {photo}")
            else:
                self._orphans.append(sheet.file)
        if renamed:
            self.contents.warnings.append(
                f"{len(renamed)} annotation files have no photo of their own name, and go by the name inside them: {examples(renamed)}"
            )
        if not self.sheets:
            orphans = f" No photo has the name of {examples(self._orphans)}." * bool(self._orphans)
            raise UserError(
                f"{self.files.key}: none of the {len(self.photos)} photos in {self.files.root} has {what}.{orphans}"
            )

    def _give(self, photo: str, sheet: Sheet) -> None:
        other = self.sheets.setdefault(photo, sheet)
        if other is not sheet:
            raise UserError(
                f"{self.files.key}: both {other.file} and {sheet.file} give the boxes of {photo}. Keep one."
            )

    def listed(self, file: str, find: Callable[[str], list[str]]) -> list[str]:
        """Return the photos that a split's list names. `find` gives those that a line means."""
        lines = filter(None, map(str.strip, as_text(self.files.read(file)).splitlines()))
        found = {line: find(line) for line in lines}
        lost = [line for line, photos in found.items() if not photos]
        if lost:
            problem = (
                f"{len(lost)} of the {len(found)} lines in {file} name no photo: {examples(lost)}"
            )
            if len(lost) == len(found):
                raise UserError(f"{self.files.key}: {problem}. Correct the list, or remove it.")
            self.contents.warnings.append(problem)
        return [name for photos in found.values() for name in photos]

    def by_folders(self) -> Callable[[str], str | None]:
        """Return a function from a photo to its folder's split. A stray picture beside the splits has none."""
        folders = {folder: split_of_folder(folder) for folder in map(dirname, self.sheets)}
        self.contents.notes += [f"{name} is {split}" for name, split in folders.items() if split][
            :6
        ]
        has_loose = UNSPLIT in folders.values()
        return lambda name: split_of_folder(dirname(name)) or (UNSPLIT if has_loose else None)

    def index(
        self, split_of: Callable[[str], str | None], classes: Mapping[int, str] | None = None
    ) -> Contents:
        """Make the index. A photo whose split is None is left out. By default, the boxes name the classes."""
        contents, files = self.contents, self.files
        splits = {name: split_of(name) for name in self.photos}
        unlisted = [name for name, split in splits.items() if split is None]
        if unlisted:
            contents.ignore("they are in no split", unlisted)
            contents.warnings.append(
                f"{len(unlisted)} photos are in no split, and are ignored: {examples(unlisted)}"
            )
        # A competition's test photos come without their annotations.
        has_test_labels = any(splits.get(name) == "test" for name in self.sheets)
        bare = [name for name, split in splits.items() if split == "test" and not has_test_labels]
        if bare:
            contents.ignore("their split has no annotations", bare)
            contents.warnings.append(
                f"{len(bare)} test photos are ignored, since their split has no annotations: {examples(bare)}"
            )
        for name, split in splits.items():
            if split is not None and (split != "test" or has_test_labels):
                contents.items.append(Item(id=name, split=split, sha256=None))
        self._warn_of_strays()
        contents.items += (Item(id=name, split="train", sha256=None) for name in self._unlabelled)
        media.examine(contents, files, None)
        sheets = [self.sheets.get(str(item["id"])) for item in contents.items]
        contents.layout = self._label(sheets, classes)
        placing.place(contents, sheets, files, self.settings)
        seen = {*files.hashed, *(name for names in contents.ignored.values() for name in names)}
        contents.ignore("they belong to no photo", (n for n in files.present if n not in seen))
        self.settings.split(contents, files)
        review.of_splits(contents)
        tiling.cut(contents, files, self.settings.tile)
        return contents

    def _warn_of_strays(self) -> None:
        bare = [item["id"] for item in self.contents.items if item["id"] not in self.sheets]
        if bare:
            self.contents.warnings.append(
                f"{len(bare)} photos have no annotation file, so they count as unlabelled, and not as empty: {examples(bare)}"
            )
        if self._orphans:
            self.contents.warnings.append(
                f"{len(self._orphans)} annotation files have no photo: {examples(self._orphans)}"
            )

    def _label(
        self, sheets: Sequence[Sheet | None], classes: Mapping[int, str] | None
    ) -> dict[str, object]:
        """Give each annotated item the classes that it shows, and return the layout."""
        for item, sheet in zip(self.contents.items, sheets, strict=True):
            if sheet:
                item["label"] = sorted({box.label for box in sheet.boxes})
        if classes is not None:
            listed = [{"id": id_, "name": name} for id_, name in classes.items()]
            return {"classes": listed, "multilabel": True}
        renamed = merge_spellings(self.contents, lambda splits: True)
        for sheet in filter(None, sheets):
            sheet.boxes = [b._replace(label=renamed.get(b.label, b.label)) for b in sheet.boxes]
        names = {box.label for sheet in sheets if sheet for box in sheet.boxes}
        return class_layout(sorted(names), multilabel=True)
