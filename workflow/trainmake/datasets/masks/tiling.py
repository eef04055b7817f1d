"""Cutting large photos into tiles. Their splits are settled first, so a photo's tiles stay together."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trainmake.datasets.files import DatasetFiles
from trainmake.decoders import imagefile, masks, outlines
from trainmake.errors import UserError
from trainmake.tables.index import Contents, Item, file_of
from trainmake.tables.masks import IGNORED, areas, tiles
from trainmake.tables.rows import Array
from trainmake.targets.masks import MaskTarget
from trainmake.targets.registry import TARGETS


def cut(contents: Contents, files: DatasetFiles, side: int | None) -> None:
    if side is None or contents.mask_doubt:
        return
    if not MaskTarget.is_in(contents.layout):
        raise UserError(
            f"{files.key}.tile: only photos with masks can be cut, and these have none."
        )
    items = []
    for item in contents.items:
        items += _tiles_of(item, files, side) if max(item.get("size", [0])) > side else [item]
    contents.notes.append(f"{len(contents.items)} photos make {len(items)} tiles of {side} px")
    contents.items, contents.layout["tile"] = items, side
    doubt = "its tiles have only masks. Remove `tile`, or list the data twice."
    contents.question(doubt)
    contents.box_doubt = doubt


def whole_photos(items: Iterable[Item], root: Path) -> list[Item]:
    """Put the tiles of each photo with a mask together again, as one item. Other items stay as they are."""
    whole, tiles_by_photo = [], defaultdict(list)
    for item in items:
        if "window" in item and MaskTarget.has(item):
            tiles_by_photo[item["split"], file_of(item)].append(item)
        else:
            whole.append(item)
    for (_, file), parts in tiles_by_photo.items():
        # A tile of only ignored pixels is no item, so the tiles may not reach the photo's edges.
        width, height, turn = imagefile.header(root / file)
        size = [height, width] if imagefile.is_sideways(turn) else [width, height]
        photo = parts[0] | {"id": file, "size": size, "mask": {"tiles": parts}}
        del photo["window"]
        whole.append(photo)
    return whole


def _tiles_of(photo: Item, files: DatasetFiles, side: int) -> list[Item]:
    whole, found = masks.read(files.root, photo) if MaskTarget.has(photo) else None, []
    for left, top, right, bottom in tiles(photo["size"][0], photo["size"][1], side):
        tile = photo | {"id": f"{photo['id']}:{left},{top}", "file": file_of(photo)}
        tile |= {"window": [left, top, right, bottom], "size": [right - left, bottom - top]}
        tile.setdefault("scene", str(photo["sha256"])[:12])
        for kind in TARGETS:
            tile.pop(kind.key, None)  # type: ignore[misc]
        if whole is not None:
            part = whole[top:bottom, left:right]
            tile["mask"] = {"shapes": _shapes(part)}
            if (part == IGNORED).all():
                continue
        found.append(tile)
    return found


def _shapes(pixels: Array) -> list[list[object]]:
    """A tile keeps its own part of the mask, so that reading it never decodes the whole."""
    numbers = np.flatnonzero(areas(pixels)).tolist()
    return [[number, outlines.region(pixels == number)] for number in numbers if number]
