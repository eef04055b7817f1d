"""Reading a folder of photos and videos."""

from pathlib import Path, PurePosixPath

from trainmake.data import decode, video
from trainmake.data.index import Contents, Item, split_of, split_runs
from trainmake.data.listing import Stat
from trainmake.datasets.files import DatasetFiles
from trainmake.errors import UserError, examples

_VAL_FOLDERS = {"val", "valid", "validation"}


def index(files: DatasetFiles, val_fraction: float, frame_stride: int) -> Contents:
    listed = files.listing.files
    tops = {name.partition("/")[0].lower() for name, *_ in listed if "/" in name}
    nested = any(name.lower().startswith("train/") and name.count("/") > 1 for name, *_ in listed)
    # Beside bus/ and car/, train/ is a class. As a split, test/ is held out only if nothing else is.
    has_splits = "train" in tops and (nested or tops <= {"train", "test", *_VAL_FOLDERS})
    val = (tops & _VAL_FOLDERS or tops & {"test"}) if has_splits else set()
    unused = {"test"} - val if has_splits else set()
    media = [
        stat
        for stat in listed
        if stat[0].partition("/")[0].lower() not in unused and _is_media(files.root, stat)
    ]
    if not media:
        others = (
            f" It has {len(listed)} other files, such as {examples(s[0] for s in listed)}."
            if listed
            else ""
        )
        raise UserError(f"{files.key}: there are no images in {files.root}.{others}")
    hashes = files.hash(name for name, *_ in media if name in files.present)
    items: list[Item] = []
    for name, *_ in media:
        folders, digest = name.split("/")[:-1], hashes.get(name)
        given = None
        if folders and has_splits and folders[0].lower() in val | {"train"}:
            top = folders.pop(0).lower()
            given = ("train" if top == "train" else "val") if val else None
        item = Item(
            id=name or files.root.name,
            split=given or split_of(digest or "f" * 12, val_fraction),
            sha256=digest,
        )
        if folders:
            item["label"] = folders[0]
        if not name:
            item["file"] = name
        frames = _frames(files, name) if digest and video.is_video(str(item["id"])) else 0
        if not frames:
            items.append(item)
            continue
        rows = range(0, frames, frame_stride)
        for row, split in zip(rows, split_runs(len(rows), val_fraction), strict=True):
            items.append(
                item
                | {"id": f"{item['id']}:{row}", "file": name, "row": row, "split": given or split}
            )
    classes = sorted({str(item["label"]) for item in items if "label" in item})
    layout = {"classes": [{"id": name, "name": name} for name in classes], "multilabel": False}
    return Contents(items, layout, ignored=files.listing.hidden + len(listed) - len(media))


def _is_media(root: Path, stat: Stat) -> bool:
    """A file named as an image counts even when it is broken, so that it gets listed."""
    name = stat[0] or root.name
    if PurePosixPath(name).suffix.lower() in decode.SUFFIXES or video.is_video(name):
        return True
    return stat[1] > 0 and decode.looks_like_image(root / stat[0])


def _frames(files: DatasetFiles, name: str) -> int:
    counted = files.store.pin("video", files.hashed[name])
    if not (count := counted.get()):
        with files.opened(name) as path:
            count = video.survey(path)["frames"]
        # A count of 0 is not kept: it may only mean a codec that this machine lacks.
        if count:
            counted.set(count)
    return int(count)
