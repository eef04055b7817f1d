"""A folder of photos that each have an annotation file: pairing the two, and making the index."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from posixpath import basename, dirname, splitext

from trainmake.datasets import media, review, splitting
from trainmake.datasets.boxes import placing
from trainmake.datasets.boxes.settings import AnnotatedPhotos, BoxSettings
from trainmake.datasets.boxes.sheet import Sheet
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.finding import as_path
from trainmake.datasets.names import class_layout, folded, merge_spellings
from trainmake.datasets.splitting import UNSPLIT, split_in
from trainmake.decoders import imagefile
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item

_MASK_FOLDERS = {"segmentationclass", "segmentationobject"}
"""VOC keeps masks in these, under their photos' names."""


def stem(name: str) -> str:
    return folded(splitext(basename(name))[0])


def split_of_folder(name: str) -> str:
    """Return the split that the innermost folder with such a name gives a file, or `UNSPLIT`."""
    return next(filter(None, map(split_in, reversed(dirname(name).split("/")))), UNSPLIT)


def photos_among(names: Iterable[str]) -> list[str]:
    pictures = (name for name in names if splitext(name)[1].lower() in imagefile.SUFFIXES)
    return [name for name in pictures if _MASK_FOLDERS.isdisjoint(name.lower().split("/"))]


def unlabelled_photos(files: DatasetFiles, settings: BoxSettings) -> list[str]:
    if (folder := settings.unlabelled_folder(files.root)) is None:
        return []
    if not (found := photos_among(n for n in files.present if n.startswith(f"{folder}/"))):
        raise UserError(f"{files.key}.unlabelled: there are no photos in {files.root / folder}.")
    return found


class Folder:
    def __init__(self, files: DatasetFiles, settings: AnnotatedPhotos) -> None:
        self.files, self.settings = files, settings
        self.contents = Contents([], {})
        self.sheets: dict[str, Sheet] = {}
        """Each annotated photo's sheet, by the photo's name."""
        self._unlabelled = unlabelled_photos(files, settings)
        self.photos = sorted(set(photos_among(files.present)).difference(self._unlabelled))
        if not self.photos:
            raise UserError(f"{files.key}: there are no photos in {files.root}.")
        self._by_stem = defaultdict(list)
        for name in self.photos:
            self._by_stem[stem(name)].append(name)
        self._orphans: list[str] = []

    def named(self, suffix: str) -> list[str]:
        return [name for name in self.files.present if name.lower().endswith(suffix)]

    def namesakes(self, file: str, wanted: str) -> list[str]:
        """Return the photos with the stem `wanted` whose folders are most like those of `file`."""
        split, folders = split_of_folder(file), Counter(dirname(file).split("/"))
        distances = {}
        for name in self._by_stem.get(wanted, ()):
            if not split or split_of_folder(name) in (split, UNSPLIT):
                theirs = Counter(dirname(name).split("/"))
                distances[name] = (folders - theirs).total(), (theirs - folders).total()
        least = min(distances.values(), default=None)
        return [name for name, distance in distances.items() if distance == least]

    def photo_of(self, file: str, written: str = "") -> str | None:
        """Find an annotation file's photo by the file's own name, or else by the name `written` in it."""
        written, own = as_path(written), stem(file)
        # Some tools add their ending to the photo's whole name, as in cat.jpg.xml.
        stems = [own, *map(stem, photos_among([own])), stem(written), folded(basename(written))]
        found = next(filter(None, (self.namesakes(file, each) for each in stems)), [])
        exact = [name for name in found if folded(basename(name)) in (own, stems[-1])]
        if len(found := exact or found) > 1:
            raise UserError(
                f"{self.files.key}: {file} could belong to any of {examples(found)}. Keep one of those photos, or rename the others."
            )
        return next(iter(found), None)

    def add(self, sheet: Sheet, written: str = "") -> None:
        if (photo := self.photo_of(sheet.file, written)) is None:
            self._orphans.append(sheet.file)
        elif (other := self.sheets.setdefault(photo, sheet)) is not sheet:
            raise UserError(
                f"{self.files.key}: both {other.file} and {sheet.file} give the boxes of {photo}. Keep one."
            )

    def require_sheets(self, what: str) -> None:
        if not self.sheets:
            orphans = f" No photo has the name of {examples(self._orphans)}." * bool(self._orphans)
            raise UserError(
                f"{self.files.key}: none of the {len(self.photos)} photos in {self.files.root} has {what}.{orphans}"
            )

    def index(
        self, split_of: Callable[[str], str | None], classes: Mapping[int, str] | None = None
    ) -> Contents:
        """Make the index. A photo whose split is None is left out. By default, the boxes name the classes."""
        contents, files = self.contents, self.files
        splits = {name: split_of(name) for name in self.photos}
        if unlisted := [name for name, split in splits.items() if split is None]:
            contents.ignore("no split lists them", unlisted)
            contents.warnings.append(
                f"{len(unlisted)} photos are in no split's list, and are ignored: {examples(unlisted)}"
            )
        for name, split in splits.items():
            if split == "test" and not self.settings.test_folder:
                contents.ignore("`test_folder` is false", [name])
            elif split is not None:
                contents.items.append(Item(id=name, split=split, sha256=None))
        self._warn_of_strays()
        contents.items += (Item(id=name, split="train", sha256=None) for name in self._unlabelled)
        media.examine(contents, files, None)
        sheets = [self.sheets.get(str(item["id"])) for item in contents.items]
        contents.layout = self._label(sheets, classes)
        placing.place(contents, sheets, files, self.settings)
        seen = {*files.hashed, *(name for names in contents.ignored.values() for name in names)}
        contents.ignore("they belong to no photo", (n for n in files.present if n not in seen))
        splitting.assign(contents, self.settings, files.key)
        review.of_splits(contents)
        return contents

    def _warn_of_strays(self) -> None:
        if bare := [item["id"] for item in self.contents.items if item["id"] not in self.sheets]:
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
