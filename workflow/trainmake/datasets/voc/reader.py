"""Reading a folder of VOC annotations, with its splits from ImageSets/ or from its folders."""

from collections.abc import Callable
from posixpath import basename, dirname

from trainmake.datasets.boxes.folder import AnnotatedFolder, photos_among, stem
from trainmake.datasets.boxes.settings import AnnotatedPhotos
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.finding import as_path
from trainmake.datasets.names import folded
from trainmake.datasets.split_names import split_named
from trainmake.datasets.voc import annotations
from trainmake.errors import UserError
from trainmake.tables.index import Contents


def index(files: DatasetFiles, settings: AnnotatedPhotos) -> Contents:
    folder = AnnotatedFolder(files, settings)
    names = folder.named(".xml")
    huge = [name for name in names if files.present[name][1] > annotations.MOST_BYTES]
    if huge:
        raise UserError(
            f"{files.key}: {huge[0]} is larger than {annotations.MOST_BYTES // 10**6} MB, the limit for one photo's annotations."
        )
    files.hash(names)
    sheets = filter(None, (annotations.parse(files.read(name), name) for name in names))
    folder.pair(list(sheets), "a VOC annotation in an .xml file")
    return folder.index(_listed_splits(folder) or folder.by_folders())


def _listed_splits(folder: AnnotatedFolder) -> Callable[[str], str | None] | None:
    """Return a function from a photo to its split in the lists of ImageSets/Main/, if there are any."""
    homes = ("imagesets/main", "imagesets")
    lists = [name for name in folder.named(".txt") if dirname(name).lower().endswith(homes)]
    splits: dict[str, str] = {}
    for file in (name for name in lists if split_named(stem(name))):
        split = str(split_named(stem(file)))
        for photo in _photos_in(folder, file):
            if splits.setdefault(photo, split) != split:
                # A download often lists its val photos as test too, for want of a test split.
                if "train" in (splits[photo], split):
                    raise UserError(
                        f"{folder.files.key}: the lists in {dirname(file)} put {photo} in both {splits[photo]} and {split}. Keep it in one."
                    )
                splits[photo] = "val"
        folder.contents.notes.append(f"{file} is {split}")
    for file in (name for name in lists if stem(name) == "trainval"):
        splits = dict.fromkeys(_photos_in(folder, file), "train") | splits
    if "train" in splits.values():
        return splits.get
    return (lambda photo: splits.get(photo, "train")) if splits else None


def _photos_in(folder: AnnotatedFolder, file: str) -> list[str]:
    home = file[: file.lower().rindex("imagesets")]

    def find(line: str) -> list[str]:
        # A line may have a flag after the name, as VOC's lists for one class do.
        paths = map(as_path, (line, line.split()[0]))
        names = (
            (dirname(home + p), stem(p) if photos_among([p]) else folded(basename(p)))
            for p in paths
        )
        return next(filter(None, (folder.namesakes(*each) for each in names)), [])

    return folder.listed(file, find)
