"""A small look at each picture's pixels, from which the index finds scenes and one scale for deep pictures."""

import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.digest import bytes_hash, value_hash
from trainmake.compute.pool import ordered_map, shared_out
from trainmake.datasets.files import DatasetFiles
from trainmake.decoders import levels, loader
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.tables.index import Contents, Item, file_of

LEAST_SIDE = 122
"""A JPEG is reduced as for the default image cache, so that one decoding often serves both."""
_SIDE = 16
PREVIEW = np.dtype(
    [("key", "S32"), ("thumbnail", "u1", _SIDE**2), ("span", "f4", 2), ("is_float", "?")]
)
"""`thumbnail` is grey. `span` is NaN unless the picture has more than 8 bits."""
_PART = 20_000
_MOST_SMALL_PARTS = 16
Decoded = Picture | Undecodable


class Kept:
    """A dataset's previews in the store. They are in parts, so a kill or a new photo costs little."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._waiting = folder, list[NDArray[Any]]()

    @classmethod
    def of(cls, dataset: DatasetFiles, max_pixels: int) -> "Kept":
        name = value_hash([str(dataset.root.resolve()), dataset.key, max_pixels])
        return cls(dataset.store.root / "previews" / name)

    def add(self, previews: NDArray[Any]) -> None:
        self._waiting.append(previews)
        if sum(map(len, self._waiting)) >= _PART:
            self.save()

    def save(self) -> None:
        if self._waiting:
            self._write(np.concatenate(self._waiting))
            self._waiting.clear()

    def _write(self, previews: NDArray[Any]) -> Path:
        saved = io.BytesIO()
        np.savez(saved, previews=previews)
        path = self._folder / f"{bytes_hash(previews['key'].tobytes())[:24]}.npz"
        files.write(path, saved.getvalue())
        return path

    def fill(self, previews: NDArray[Any]) -> NDArray[np.bool_]:
        """Fill in the previews whose keys are kept, and return which those are. Merge parts that hold few of them."""
        keys, first, inverse = np.unique(previews["key"], return_index=True, return_inverse=True)
        is_known, sparse = np.zeros(len(keys), bool), dict[Path, NDArray[Any]]()
        for path in sorted(self._folder.glob("*.npz")):
            part = _load(path)
            places = np.searchsorted(keys, part["key"]).clip(max=len(keys) - 1)
            is_used = keys[places] == part["key"]
            previews[first[places[is_used]]], is_known[places[is_used]] = part[is_used], True
            if 2 * is_used.sum() < _PART:
                sparse[path] = part[is_used]
        copies = np.flatnonzero(first[inverse] != np.arange(len(previews)))
        previews[copies] = previews[first[inverse[copies]]]
        if len(sparse) > _MOST_SMALL_PARTS:
            for path in sparse.keys() - {self._write(np.concatenate(list(sparse.values())))}:
                path.unlink(missing_ok=True)
        return np.asarray(is_known[inverse])


def _load(path: Path) -> NDArray[Any]:
    """The archive's checksum shows any damage."""
    try:
        with np.load(path) as archive:
            return np.asarray(archive["previews"], PREVIEW)
    except Exception:  # a damaged archive raises many kinds of error
        return np.zeros(0, PREVIEW)


def _key(item: Item) -> str:
    return bytes_hash(loader.content(item).encode())[:32]


def preview(item: Item, picture: Decoded, at_levels: Callable[[list[float]], Decoded]) -> Any:
    """Return a row of `PREVIEW`. A deep picture is decoded again, at its own black and white."""
    if isinstance(picture, Undecodable):
        return _key(item), 0, np.nan, False
    span = picture.span
    own = at_levels([span.low, span.high]) if span else picture
    grey = cv2.cvtColor((own if isinstance(own, Picture) else picture).pixels, cv2.COLOR_RGB2GRAY)
    # OpenCV averages whole squares of pixels far faster than it averages any other area.
    whole = _SIDE * -(-min(max(grey.shape), 2 * LEAST_SIDE) // (2 * _SIDE))
    smooth = cv2.INTER_LINEAR if max(grey.shape) <= 2 * whole else cv2.INTER_AREA
    grey = cv2.resize(grey, (whole, whole), interpolation=smooth)
    thumbnail = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
    return _key(item), thumbnail, *((span[:2], span.is_float) if span else (np.nan, False))


def look(contents: Contents, dataset: DatasetFiles, max_pixels: int) -> NDArray[np.uint8]:
    """Return each item's thumbnail, and give the dataset's deep pictures their common `levels`."""
    previews = _previews(contents.items, dataset, max_pixels)
    is_deep = ~np.isnan(previews["span"][:, 0])
    is_float = 2 * previews["is_float"].sum() > is_deep.sum()
    scaled = np.flatnonzero(is_deep & (previews["is_float"] == is_float))
    common = levels.common(previews["span"][scaled], is_float=bool(is_float))
    if common:
        contents.layout["levels"] = common
        for place in scaled:
            contents.items[place]["levels"] = common
        contents.notes.append(
            f"in its {len(scaled)} pictures of more than 8 bits, {common[0]:g} is black and {common[1]:g} is white"
        )
    return np.asarray(previews["thumbnail"])


def _previews(items: Sequence[Item], dataset: DatasetFiles, max_pixels: int) -> NDArray[Any]:
    """Most were made as their files were hashed. That leaves videos, and files that were hashed for another reason."""
    previews, kept = np.zeros(len(items), PREVIEW), Kept.of(dataset, max_pixels)
    previews["key"] = list(map(_key, items))
    missing = np.flatnonzero(~kept.fill(previews)).tolist() if items else []

    def decoded(some: Sequence[Item]) -> Iterator[Decoded]:
        return loader.pictures(dataset.root, some, LEAST_SIDE, "white", max_pixels)

    def of_item(item: Item, picture: Decoded) -> Any:
        return preview(item, picture, lambda own: next(decoded([item | {"levels": own}])))

    def of_task(places: Sequence[int]) -> tuple[Sequence[int], NDArray[Any]]:
        some = [items[place] for place in places]
        return places, np.array(list(map(of_item, some, decoded(some))), PREVIEW)

    tasks = _tasks(items, missing, dataset.threads)
    with console.Progress("looking for near copies", len(missing), "pictures") as progress:
        for places, found in ordered_map(of_task, tasks, dataset.threads):
            previews[places] = found
            kept.add(found)
            progress.advance(len(found))
    kept.save()
    return previews


def _tasks(items: Sequence[Item], places: list[int], threads: int) -> Iterator[Sequence[int]]:
    """Share the places out in their order, with all the frames of a video in one task."""
    by_video = itertools.groupby(places, lambda n: "row" in items[n] and file_of(items[n]))
    for video, some in by_video:
        yield from [list(some)] if video else shared_out(list(some), threads, 64)
