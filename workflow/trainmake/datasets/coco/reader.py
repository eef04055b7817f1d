"""Items from COCO annotations, each matched to its file."""

from collections import Counter
from collections.abc import Mapping
from posixpath import basename, normpath
from typing import TYPE_CHECKING, Any

from pycocotools.coco import COCO

from trainmake.datasets import media, review
from trainmake.datasets.boxes import placing
from trainmake.datasets.boxes.folder import unlabelled_photos
from trainmake.datasets.coco import annotations, boxes, layout
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.finding import Finder, as_path, uncontested
from trainmake.datasets.masks import tiling
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, Item, file_of
from trainmake.targets.classes import labels_of

if TYPE_CHECKING:
    from trainmake.datasets.coco.settings import Coco


def index(files: DatasetFiles, settings: "Coco") -> Contents:
    contents, parsed = Contents([], {}), {}
    finder = Finder(dict.fromkeys(name for name in files.present if not name.endswith(".json")))
    for source in layout.sources(settings, files.root, files.present.__contains__):
        if source.file not in files.present:
            raise _not_found(source, files)
        parsed[source] = coco = annotations.parse(files.read(source.file), files.root / source.file)
        folders = source.image_folders(settings.image_folder(files.root))
        paths = _files_of(coco, folders, finder, files)
        if not any(path in files.present for path in paths.values()):
            raise UserError(
                f"{files.key}: none of the images in {source.file} is there, such as "
                f"{files.root / next(iter(paths.values()))}. Name their folder under `images`."
            )
        for id_ in _sorted(coco.imgs):
            label = _sorted({annotation["category_id"] for annotation in coco.imgToAnns[id_]})
            contents.items.append(
                Item(id=id_, split=source.split, sha256=None, label=label, file=paths[id_])
            )
        contents.notes.append(f"{source.file} is {source.split or 'not split'}")
    if all(source.split != "val" for source in parsed):
        beside = (
            f"annotations/{path.name}"
            for path in sorted(files.root.glob("annotations/instances_*.json"))
        )
        unread = [name for name in beside if name not in files.hashed]
        if unread:
            contents.warnings.append(
                f"{examples(unread)} is not read. To hold one out, name its split under `val`"
            )
    listed = set(map(file_of, contents.items))
    unlabelled = [name for name in unlabelled_photos(files, settings) if name not in listed]
    contents.items += (Item(id=name, split="train", sha256=None) for name in unlabelled)
    media.examine(contents, files, None)
    classes = _categories(parsed, contents, files.key)
    contents.layout = {"classes": classes, "multilabel": True}
    contents.ignore("no annotation lists them", (n for n in files.present if n not in files.hashed))
    has_shapes = any(coco.dataset["has_shapes"] for coco in parsed.values())
    if has_shapes:
        crowds = settings.crowds != "objects"
        sheets = [
            boxes.sheet(source.file, coco.imgs[id_], coco.imgToAnns[id_], crowds=crowds)
            for source, coco in parsed.items()
            for id_ in _sorted(coco.imgs)
        ]
        contents.box_doubt = boxes.doubt(sheets) if settings.crowds == "auto" else None
        placing.place(contents, [*sheets, *[None] * len(unlabelled)], files, settings)
    settings.split(contents, files)
    review.of_splits(contents)
    tiling.cut(contents, files, settings.tile)
    return contents


def _sorted(ids: Any) -> list[Any]:
    return sorted(ids, key=lambda id_: (isinstance(id_, str), id_))


def _not_found(source: layout.AnnotationFile, files: DatasetFiles) -> UserError:
    paths = [*sorted(files.root.glob("*.json")), *sorted(files.root.glob("*/*.json"))]
    there = [str(path.relative_to(files.root)) for path in paths]
    return UserError(
        f"{files.key}: {files.root} has no {source.file}. Check `path` and `{source.split or 'annotations'}`, or name "
        f"the file under `annotations`. Its JSON files: {examples(there, 8) or 'none'}."
    )


def _files_of(
    coco: COCO, folders: list[str], finder: Finder, files: DatasetFiles
) -> dict[Any, str]:
    """Map each image id to its file, or to the likeliest path if the file is missing."""
    written = {id_: image["file_name"] for id_, image in coco.imgs.items()}
    namesakes = Counter(basename(as_path(text)) for text in written.values())
    likeliest = next((each for each in folders if each != "." and each in files.folders), ".")
    home = f"{likeliest}/".removeprefix("./")
    exact, loose = {}, {}
    for id_, text in written.items():
        # A path from another machine still finds its file, if no other image has that name.
        path = text.replace("\\", "/")
        forms = [path] + [basename(path)] * (namesakes[basename(as_path(text))] == 1)
        tried = (normpath(f"{folder}/{form}") for form in forms for folder in folders)
        name = next((name for name in tried if name in files.present), None)
        if name:
            exact[id_] = name
            continue
        candidates = finder.candidates(text)
        # Exclude files of the same name in another split's folder.
        candidates = [name for name in candidates if name.startswith(home)]
        if len(candidates) == 1:
            loose[id_] = candidates[0]
    found = uncontested(exact | loose, written) | exact
    return {
        id_: found.get(id_) or normpath(f"{likeliest}/{as_path(text)}")
        for id_, text in written.items()
    }


def _categories(
    parsed: Mapping[layout.AnnotationFile, COCO], contents: Contents, key: str
) -> list[dict[str, Any]]:
    """Merge the categories of all annotation files, since a file may list only those that it uses."""
    listed = [{(id_, str(c["name"])) for id_, c in coco.cats.items()} for coco in parsed.values()]
    everywhere, anywhere = set.intersection(*listed), set.union(*listed)
    ids, names = (Counter(pair[side] for pair in anywhere) for side in (0, 1))
    differ = [p for p in anywhere - everywhere if ids[p[0]] > 1 or names[p[1]] > 1]
    if differ:
        raise UserError(
            f"{key}: the splits' categories differ: {examples(sorted(differ, key=str))}. Give both files one list."
        )
    used = {id_ for item in contents.items for id_ in labels_of(item)}
    parents = {
        c["parent"] for coco in parsed.values() for c in coco.cats.values() if c["id"] in used
    }
    classes = dict(anywhere)
    for id_, name in sorted(anywhere, key=str):
        if id_ not in used and name in parents:
            own = [coco.cats[id_]["parent"] for coco in parsed.values() if id_ in coco.cats]
            if own[0] != name:
                del classes[id_]
                contents.notes.append(f"category {id_} ({name}) is only a parent, and is no class")
    return [{"id": id_, "name": classes[id_]} for id_ in _sorted(classes)]
