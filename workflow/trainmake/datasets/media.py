"""What every reader of pictures does with the files that it has chosen."""

from collections.abc import Iterator
from pathlib import Path
from posixpath import splitext
from typing import cast

from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.names import RAW_SUFFIXES, TIFF_SUFFIXES
from trainmake.decoders import imagefile, tiff, video
from trainmake.errors import examples
from trainmake.tables.index import Contents, Item, file_of
from trainmake.userfiles.listing import Stat

_CORRECTED = 2


def is_named_as_media(name: str) -> bool:
    return (suffix := splitext(name)[1].lower()) in imagefile.SUFFIXES or suffix in video.SUFFIXES


def is_raw(name: str) -> bool:
    """Most RAW files are TIFFs whose first page is a small preview, so their content would pass."""
    return splitext(name)[1].lower() in RAW_SUFFIXES


def is_media(root: Path, stat: Stat) -> bool:
    """A file named as an image counts even when it is broken, so that it gets listed."""
    if is_named_as_media(name := stat[0] or root.name):
        return True
    try:
        return stat[1] > 0 and not is_raw(name) and imagefile.looks_like_image(root / stat[0])
    except PermissionError:
        return False


def examine(contents: Contents, files: DatasetFiles, frame_stride: int | None) -> None:
    """Give each item its file's hash. With `frame_stride`, a video's frames take its place."""
    hashes = files.hash(
        dict.fromkeys(n for n in map(file_of, contents.items) if n in files.present)
    )
    items: list[Item] = []
    for item in contents.items:
        name = file_of(item)
        item["sha256"] = hashes.get(name)
        suffix = splitext(name or files.root.name)[1].lower() if item["sha256"] else ""
        if suffix in TIFF_SUFFIXES and _is_corrected_tiff(files, name):
            item["reading"] = _CORRECTED
        if frame_stride and suffix in video.SUFFIXES:
            items += _frames(item, _survey(files, name), frame_stride, contents.warnings)
        else:
            items.append(item)
    contents.items = items


def _is_corrected_tiff(files: DatasetFiles, name: str) -> bool:
    with files.opened(name) as path, path.open("rb") as file:
        tags = tiff.tags_of(file)
    return bool(tiff.no_data(tags) or tiff.short_palette(tags))


def _survey(files: DatasetFiles, name: str) -> video.Survey:
    if not (found := (kept := files.store.pin("video", files.hashed[name])).get()):
        with files.opened(name) as path:
            found = video.survey(path)
        # A count of 0 is not kept: it may only mean a codec that this machine lacks.
        if found["frames"]:
            kept.set(found)
    return cast(video.Survey, found)


def _frames(item: Item, found: video.Survey, stride: int, warnings: list[str]) -> Iterator[Item]:
    if not found["frames"]:
        yield item  # the caches skip it, and list it
    if damaged := found["damaged"]:
        warnings.append(
            f"{item['id']} has {len(damaged)} damaged frames, which are skipped: {examples(damaged, 10)}"
        )
    if damaged or found["reshaped"]:
        item["reading"] = _CORRECTED
    for row in range(0, found["frames"], stride):
        yield item | {"id": f"{item['id']}:{row}", "file": file_of(item), "row": row}
