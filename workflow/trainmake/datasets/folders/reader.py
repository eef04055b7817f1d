"""Reading a folder of photos and videos, by its subfolders or by a manifest."""

from typing import TYPE_CHECKING

from trainmake.datasets import media, review
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.folders import labelling, unread
from trainmake.datasets.manifest import reader as manifest
from trainmake.datasets.masks import tiling
from trainmake.datasets.masks.finding import set_apart
from trainmake.datasets.masks.reader import MaskReader
from trainmake.datasets.names import class_layout, matcher
from trainmake.errors import UserError, examples
from trainmake.tables.index import Contents, file_of
from trainmake.targets.classes import labels_of

if TYPE_CHECKING:
    from trainmake.datasets.folders.settings import ImageFolder


def index(files: DatasetFiles, settings: "ImageFolder") -> Contents:
    contents = Contents([], class_layout([], multilabel=False))
    names = _media(files, settings, contents)
    lists = settings.manifests(files.root)
    # A manifest says which files are photos, so only a named folder gives it masks.
    masks: list[str] = []
    if not lists or settings.mask_folder(files.root):
        names, masks = set_apart(names, files, settings, contents)
    if lists:
        earlier = contents
        contents = manifest.read(lists, names, files, settings, matcher(settings.ignore))
        contents.mask_doubt = earlier.mask_doubt
        for reason, ignored in earlier.ignored.items():
            contents.ignore(reason, (name for name in ignored if name not in lists.values()))
    else:
        if masks and not settings.masks:
            contents.ignore("they are masks", masks)
            contents.warnings.append(
                f"{len(masks)} files are the masks of photos beside them, and are ignored: {examples(masks)}"
            )
        labelling.read(names, files, settings, contents)
    media.examine(contents, files, settings.frame_stride)
    classes = sorted({name for item in contents.items for name in labels_of(item)})
    if lists and all(name.isdecimal() for name in classes):
        classes.sort(key=int)  # so that class 10 is the model's output 10
    contents.layout |= class_layout(classes, multilabel=contents.layout["multilabel"])
    if masks and settings.masks:
        reader = MaskReader(contents, files, settings, settings.max_pixels)
        reader.read(names, masks)
        _leave_out_bare_splits(contents)
    tables = unread.UnreadTables(names, files, settings)
    tables.give_groups(contents)
    settings.split(contents, files)
    tables.notice(contents)
    review.of_classes(contents, settings)
    review.of_splits(contents)
    tiling.cut(contents, files, settings.tile)
    return contents


def _media(files: DatasetFiles, settings: "ImageFolder", contents: Contents) -> list[str]:
    is_ignored, names = matcher(settings.ignore), []
    for stat in files.listing.files:
        name = stat[0]
        if is_ignored(name):
            contents.ignore("`ignore` names them", [name])
        elif media.is_media(files.root, stat):
            names.append(name)
        else:
            reason = "camera RAW is not supported" if media.is_raw(name) else "they are no pictures"
            contents.ignore(reason, [name])
    if not names:
        others = "".join(
            f" It has {len(ignored)} other files, such as {examples(ignored)}: {reason}."
            for reason, ignored in contents.ignored.items()
        )
        raise UserError(f"{files.key}: there are no images in {files.root}.{others}")
    return names


def _leave_out_bare_splits(contents: Contents) -> None:
    """A competition's test/ has no masks. Where masks are the only targets, it can score nothing."""
    layout, masked = contents.layout, {item["split"] for item in contents.items if "mask" in item}
    if not masked or len(layout["classes"]) > 1 or layout.get("values"):
        return
    unmasked = {"val", "test"} - masked
    bare = [file_of(item) for item in contents.items if item["split"] in unmasked]
    if bare:
        contents.items = [item for item in contents.items if item["split"] not in unmasked]
        contents.ignore("their split has no masks", bare)
        contents.warnings.append(
            f"{len(bare)} held-out photos are ignored, since their split has no masks: {examples(bare)}"
        )
