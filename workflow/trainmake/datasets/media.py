"""Recognising image and video files, hashing them, and expanding videos into frames."""

from collections.abc import Iterator
from pathlib import Path
from posixpath import splitext
from typing import cast

from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.names import RAW_SUFFIXES
from trainmake.decoders import imagefile, video
from trainmake.errors import examples
from trainmake.tables.index import Contents, Item, file_of
from trainmake.userfiles.listing import Stat


def is_named_as_media(name: str) -> bool:
    suffix = splitext(name)[1].lower()
    return suffix in imagefile.SUFFIXES or suffix in video.SUFFIXES


def is_raw(name: str) -> bool:
    """Detect camera RAW by its extension: by content, most would pass as a TIFF of a small preview."""
    return splitext(name)[1].lower() in RAW_SUFFIXES


def is_media(root: Path, stat: Stat) -> bool:
    """Detect media by name or by content. A broken image counts, so that it is reported as skipped."""
    name = stat[0] or root.name
    if is_named_as_media(name):
        return True
    try:
        return stat[1] > 0 and not is_raw(name) and imagefile.looks_like_image(root / stat[0])
    except PermissionError:
        return False


def examine(contents: Contents, files: DatasetFiles, frame_stride: int | None) -> None:
    """Give each item its file's hash. With `frame_stride`, replace each video by its frames."""
    hashes = files.hash(
        dict.fromkeys(n for n in map(file_of, contents.items) if n in files.present)
    )
    items: list[Item] = []
    for item in contents.items:
        name = file_of(item)
        item["sha256"] = hashes.get(name)
        suffix = splitext(name or files.root.name)[1].lower() if item["sha256"] else ""
        if frame_stride and suffix in video.SUFFIXES:
            items += _frames(item, _survey(files, name), frame_stride, contents.warnings)
        else:
            items.append(item)
    contents.items = items


def _survey(files: DatasetFiles, name: str) -> video.VideoSurvey:
    kept = files.store.pin("video", files.hashed[name])
    found = kept.get()
    if not found:
        with files.opened(name) as path:
            found = video.survey(path)
        # Do not store a count of 0: another machine may have the codec that was missing.
        if found["frames"]:
            kept.set(found)
    return cast(video.VideoSurvey, found)


def _frames(
    item: Item, found: video.VideoSurvey, stride: int, warnings: list[str]
) -> Iterator[Item]:
    if not found["frames"]:
        yield item  # the caches will report the video as skipped
    damaged = found["damaged"]
    if damaged:
        warnings.append(
            f"{item['id']} has {len(damaged)} damaged frames, which are skipped: {examples(damaged, 10)}"
        )
    for row in range(0, found["frames"], stride):
        yield item | {"id": f"{item['id']}:{row}", "file": file_of(item), "row": row}
