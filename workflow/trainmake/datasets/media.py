"""Recognising image and video files, hashing them, and expanding videos into frames."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from posixpath import basename, splitext
from typing import cast

from trainmake.datasets import first_pass
from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.names import RAW_SUFFIXES, folded
from trainmake.decoders import imagefile, video
from trainmake.decoders.picture import Undecodable
from trainmake.errors import examples
from trainmake.tables.index import Contents, Item, file_of
from trainmake.userfiles.listing import Stat

USUAL_STRIDE = 10
_VIDEOS, _MEDIA = tuple(video.SUFFIXES), (*imagefile.SUFFIXES, *video.SUFFIXES)


def is_named_as_media(name: str) -> bool:
    return name.lower().endswith(_MEDIA)


def is_raw(name: str) -> bool:
    """Detect camera RAW by its extension: by content, most would pass as a TIFF of a small preview."""
    return name.lower().endswith(RAW_SUFFIXES)


def is_video(name: str) -> bool:
    return name.lower().endswith(_VIDEOS)


def stem(name: str) -> str:
    return folded(splitext(basename(name))[0])


def among(files: DatasetFiles) -> list[str]:
    """Return the dataset's pictures and videos. A text file with a photo's name is not opened to see."""

    def find() -> list[str]:
        stats = files.listing.files
        texts = {name for name, *_ in stats if name.lower().endswith((".txt", ".xml", ".json"))}
        stems = {stem(name) for name, *_ in stats if is_named_as_media(name)} if texts else set()
        sidecars = {name for name in texts if stem(name) in stems}
        return [s[0] for s in stats if s[0] not in sidecars and _is_media(files.root, s)]

    return files.once("media", find)


def header(item: Item, files: DatasetFiles) -> tuple[int, int, int]:
    """Return the width and height of an item's picture as it is stored, and its EXIF orientation."""

    def of_video() -> tuple[int, int, int]:
        with files.opened(file_of(item)) as path, closing(video.frames(path)) as frames:
            first = next(filter(None, frames))
        return first.width, first.height, 1

    if "row" in item:
        return files.once(("size", file_of(item)), of_video)
    with files.opened(file_of(item)) as path:
        return imagefile.header(path)


def _is_media(root: Path, stat: Stat) -> bool:
    """Detect media by name or by content. A broken image counts, so that it is reported as skipped."""
    name = stat[0] or root.name
    if is_named_as_media(name):
        return True
    try:
        return stat[1] > 0 and not is_raw(name) and imagefile.looks_like_image(root / stat[0])
    except PermissionError:
        return False


def examine(contents: Contents, files: DatasetFiles, frame_stride: int, max_pixels: int) -> None:
    """Give each item its file's hash, and replace each video by its frames."""
    names = dict.fromkeys(n for n in map(file_of, contents.items) if n in files.present)
    videos = {name for name in names if is_video(name or files.root.name)}
    first_pass.hash_photos(files, [name for name in names if name not in videos], max_pixels)
    hashes = files.hash(names)
    items: list[Item] = []
    for item in contents.items:
        name = file_of(item)
        item["sha256"] = hashes.get(name)
        if name in videos:
            items += _frames(item, _survey(files, name), frame_stride, contents.warnings)
        else:
            items.append(item)
    contents.items = items


def frame_count(files: DatasetFiles, name: str) -> int:
    files.hash([name])
    return _survey(files, name)["frames"]


def give_sizes(items: Iterable[Item], files: DatasetFiles) -> None:
    """Give each item that has none its upright `size`. The caches will report a file that is no picture."""
    for item in (item for item in items if item["sha256"] and "size" not in item):
        with suppress(Undecodable):
            width, height, turn = header(item, files)
            item["size"] = [height, width] if imagefile.is_sideways(turn) else [width, height]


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
