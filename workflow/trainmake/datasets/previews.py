"""A small look at each picture's pixels, from which the index finds scenes and one scale for deep pictures.

Each content is decoded once. The previews of a dataset's present items are kept in the store.
"""

import io
import itertools
from collections.abc import Iterator, Sequence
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

_SIDE = 16
_PREVIEW = np.dtype(
    [("key", "S32"), ("thumbnail", "u1", _SIDE**2), ("span", "f4", 2), ("is_float", "?")]
)
"""`thumbnail` is grey. `span` is NaN unless the picture has more than 8 bits."""
_SAVED_EVERY = 20_000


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
    name = value_hash([str(dataset.root.resolve()), dataset.key, max_pixels])
    path = dataset.store.root / "previews" / f"{name}.npz"
    previews = np.zeros(len(items), _PREVIEW)
    previews["key"] = [bytes_hash(loader.content(item).encode())[:32] for item in items]
    kept = _load(path)
    is_known = np.isin(previews["key"], kept["key"])
    previews[is_known] = kept[np.searchsorted(kept["key"], previews["key"][is_known])]

    def of_task(places: Sequence[int]) -> list[tuple[Any, ...]]:
        return list(_of_items(dataset.root, [items[place] for place in places], max_pixels))

    missing = np.flatnonzero(~is_known).tolist()
    with console.Progress("looking for near copies", len(missing), "pictures") as progress:
        for start in range(0, len(missing), _SAVED_EVERY):
            places = missing[start : start + _SAVED_EVERY]
            found = ordered_map(of_task, _tasks(items, places, dataset.threads), dataset.threads)
            for place, preview in zip(places, itertools.chain.from_iterable(found), strict=True):
                previews[place] = (previews["key"][place], *preview)
                progress.advance()
            is_known[places] = True
            saved = io.BytesIO()
            np.savez(saved, previews=np.sort(previews[is_known], order="key"))
            files.write(path, saved.getvalue())
    return previews


def _load(path: Path) -> NDArray[Any]:
    """Return the kept previews in the order of their keys. The archive's checksum shows any damage."""
    try:
        with np.load(path) as archive:
            return np.asarray(archive["previews"], _PREVIEW)
    except Exception:  # a damaged archive raises many kinds of error
        return np.zeros(0, _PREVIEW)


def _tasks(items: Sequence[Item], places: list[int], threads: int) -> Iterator[Sequence[int]]:
    """Share the places out in their order, with all the frames of a video in one task."""
    by_video = itertools.groupby(places, lambda n: "row" in items[n] and file_of(items[n]))
    for video, some in by_video:
        yield from [list(some)] if video else shared_out(list(some), threads, 64)


def _of_items(root: Path, items: Sequence[Item], max_pixels: int) -> Iterator[tuple[Any, ...]]:
    def decoded(some: Sequence[Item]) -> Iterator[Picture | Undecodable]:
        return loader.pictures(root, some, _SIDE, "white", max_pixels)

    for item, picture in zip(items, decoded(items), strict=True):
        if isinstance(picture, Undecodable):
            yield 0, np.nan, False
            continue
        span, shown = picture.span, picture
        if span:
            (own,) = decoded([item | {"levels": [span.low, span.high]}])
            shown = own if isinstance(own, Picture) else picture
        grey = cv2.cvtColor(shown.pixels, cv2.COLOR_RGB2GRAY)
        thumbnail = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
        yield (thumbnail, span[:2], span.is_float) if span else (thumbnail, np.nan, False)
