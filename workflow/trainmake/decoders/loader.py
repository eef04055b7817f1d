"""An index's pictures, decoded on threads and checked against their hashes."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trainmake.artifact.digest import bytes_hash, file_hash
from trainmake.compute.pool import ordered_map
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.decoders.video import Video
from trainmake.tables.index import Item, content_of, file_of
from trainmake.tables.rows import Outcome
from trainmake.userfiles.hashes import Guard, changed

CAUTIONS = {
    "flat": "pictures are all of one colour, or nearly. If they should not be, look for stray values or transparency in them",
}
"""The warning for each note on a picture that deserves one."""

_SAMPLED = 15
_Task = tuple[Item, Picture | Undecodable | None]


def outcome(picture: Picture | Undecodable, how: imagefile.Preprocessing) -> Outcome:
    if isinstance(picture, Undecodable):
        return Outcome(reason=str(picture))
    pixels, notes = imagefile.square(picture, how)
    return Outcome({"images": pixels}, notes=notes)


def decoded(
    root: Path,
    groups: Iterable[Sequence[Item]],
    how: imagefile.Preprocessing,
    threads: int,
    *,
    in_turns: bool = False,
) -> Iterator[list[Outcome]]:
    """Yield each group's outcomes: an item's (S,S,3) pixels under `images`, or why it is skipped."""

    def one(item: Item, frame: Picture | Undecodable | None) -> Outcome:
        found = frame or _read(
            root, item, imagefile.least_side(how), how.background, how.max_pixels
        )
        return outcome(found, how)

    tasks = _with_parts(root, groups, how.background, how.max_pixels)
    return ordered_map(
        lambda some: [one(*each) for each in some], tasks, threads, in_turns=in_turns
    )


def pictures(
    root: Path,
    items: Iterable[Item],
    at_least: int | None,
    background: str,
    max_pixels: int = imagefile.MOST_PIXELS,
) -> Iterator[Picture | Undecodable]:
    """Yield each item's uncropped picture, or the error that prevents decoding it."""
    for ((item, frame),) in _with_parts(root, ([item] for item in items), background, max_pixels):
        yield frame or _read(root, item, at_least, background, max_pixels)


def _read(
    root: Path, item: Item, at_least: int | None, background: str, max_pixels: int
) -> Picture | Undecodable:
    if item["sha256"] is None:
        return Undecodable(f"missing file or dangling link: {root / file_of(item)}")
    try:
        data = read_checked(root, file_of(item), item["sha256"])
        return imagefile.read(data, at_least, background, max_pixels, item.get("levels"))
    except Undecodable as fault:
        return fault


def content(item: Item) -> str:
    """Return a key for all that an item's pixels depend on, so that caches can reuse rows."""
    return f"{item['sha256'] or ascii(file_of(item))}:{content_of(item)[1]}{item.get('levels', '')}"


def read_checked(root: Path, name: str, sha256: str | None) -> bytes:
    path = root / name
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise changed(path) from None
    if bytes_hash(data) != sha256:
        raise changed(path)
    return data


def shares_its_file(item: Item) -> bool:
    """Whether the item is a video's frame or a photo's tile. Those are decoded in order, and not on threads."""
    return "row" in item or "window" in item


def _with_parts(
    root: Path, groups: Iterable[Sequence[Item]], background: str, max_pixels: int
) -> Iterator[list[_Task]]:
    """Pair each item with its picture, if it shares its file."""
    name, whole = None, None
    for tasks in _with_frames(root, groups):
        for place, (item, frame) in enumerate(tasks):
            if "window" in item:
                if frame:
                    name, whole = None, frame
                elif whole is None or name != file_of(item):
                    name, whole = file_of(item), _read(root, item, None, background, max_pixels)
                tasks[place] = (
                    item,
                    whole.part(item["window"]) if isinstance(whole, Picture) else whole,
                )
        yield tasks


def _with_frames(root: Path, groups: Iterable[Sequence[Item]]) -> Iterator[list[_Task]]:
    """Pair each item with its video frame, if any."""
    video: Video | None = None
    try:
        for group in groups:
            tasks: list[_Task] = []
            for item in group:
                if "row" not in item:
                    tasks.append((item, None))
                    continue
                if video is None or video.path != root / file_of(item):
                    if video:
                        video.close()
                    path, guard = root / file_of(item), Guard(root, [file_of(item)])
                    if not path.is_file() or file_hash(path) != item["sha256"]:
                        raise changed(path)
                    video = Video(path)
                try:
                    tasks.append((item, video.frame(item["row"])))
                except Undecodable as fault:
                    tasks.append((item, fault))
                guard.check()
            yield tasks
    finally:
        if video:
            video.close()


def sample_sizes(root: Path, items: Iterable[Item]) -> list[tuple[int, int]]:
    """Return the width and the height of some pictures. Their hashes choose them, so new files seldom change them."""
    sample = heapq.nsmallest(_SAMPLED, (each for each in items if each["sha256"]), key=content)
    found = pictures(
        root, sorted(sample, key=lambda item: (file_of(item), item.get("row"))), 8, "white"
    )
    return [(each.width, each.height) for each in found if isinstance(each, Picture)]
