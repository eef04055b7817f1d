"""Cutting large photos into tiles. Their splits are settled first, so a photo's tiles stay together."""

import numpy as np

from trainmake.datasets.files import DatasetFiles
from trainmake.decoders import masks, outlines
from trainmake.errors import UserError
from trainmake.tables.index import Contents, Item, file_of
from trainmake.tables.masks import IGNORED, areas, tiles
from trainmake.tables.rows import Array


def cut(contents: Contents, files: DatasetFiles, side: int | None) -> None:
    if side is None or contents.mask_doubt:
        return
    if "mask_classes" not in contents.layout:
        raise UserError(
            f"{files.key}.tile: only photos with masks can be cut, and these have none."
        )
    items = []
    for item in contents.items:
        items += _tiles_of(item, files, side) if max(item.get("size", [0])) > side else [item]
    contents.notes.append(f"{len(contents.items)} photos make {len(items)} tiles of {side} px")
    contents.items, contents.layout["tile"] = items, side
    contents.question(doubt := "its tiles have only masks. Remove `tile`, or list the data twice.")
    contents.box_doubt = doubt


def _tiles_of(photo: Item, files: DatasetFiles, side: int) -> list[Item]:
    whole, found = masks.read(files.root, photo) if "mask" in photo else None, []
    for left, top, right, bottom in tiles(photo["size"][0], photo["size"][1], side):
        tile = photo | {"id": f"{photo['id']}:{left},{top}", "file": file_of(photo)}
        tile |= {"window": [left, top, right, bottom], "size": [right - left, bottom - top]}
        tile.pop("label", None)
        tile.pop("values", None)
        tile.pop("boxes", None)
        if whole is not None:
            tile["mask"] = {"shapes": _shapes(part := whole[top:bottom, left:right])}
            if (part == IGNORED).all():
                continue
        found.append(tile)
    return found


def _shapes(pixels: Array) -> list[list[object]]:
    """A tile keeps its own part of the mask, so that reading it never decodes the whole."""
    numbers = np.flatnonzero(areas(pixels)).tolist()
    return [[number, outlines.region(pixels == number)] for number in numbers if number]
