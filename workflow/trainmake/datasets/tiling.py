"""Cutting large photos into tiles. Their splits are settled first, so a photo's tiles stay together."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trainmake.datasets.files import DatasetFiles
from trainmake.decoders import loader, masks, outlines
from trainmake.decoders.picture import Picture
from trainmake.errors import UserError
from trainmake.tables.boxes import CORNERS, ENOUGH_OF_A_VIEW, LEAST_SHOWN, STANDING, Standing
from trainmake.tables.index import TAUGHT, Contents, Item, file_of
from trainmake.tables.masks import IGNORED, Window, areas, tiles
from trainmake.tables.rows import Array
from trainmake.targets.boxes import BoxTarget, boxes_of
from trainmake.targets.masks import MaskTarget
from trainmake.targets.registry import TARGETS


def cut(contents: Contents, files: DatasetFiles, side: int | None) -> None:
    if side is None:
        return
    has_masks = MaskTarget.is_in(contents.layout) and not contents.mask_doubt
    if not (has_masks or BoxTarget.is_in(contents.layout) or TAUGHT in contents.wanted):
        if contents.mask_doubt:
            return  # which stops the segmenter
        raise UserError(
            f"{files.key}.tile: only photos with boxes or masks can be cut, and these have none."
        )
    items: list[Item] = []
    for item in contents.items:
        if max(item.get("size", [0])) > side:
            whole = masks.read(files.root, item) if has_masks and MaskTarget.has(item) else None
            windows = tiles(item["size"][0], item["size"][1], side)
            items += filter(None, (_tile(item, whole, window) for window in windows))
        else:
            items.append(item)
    contents.notes.append(f"{len(contents.items)} photos make {len(items)} tiles of {side} px")
    contents.items, contents.layout["tile"] = items, side
    contents.question("its tiles have only boxes and masks. Remove `tile`, or list the data twice.")


def _tile(photo: Item, mask: Array | None, window: Window) -> Item | None:
    """Return None for a tile whose pixels are all ignored."""
    left, top, right, bottom = window
    tile = photo | {"id": f"{photo['id']}:{left},{top}", "file": file_of(photo)}
    tile |= {"window": list(window), "size": [right - left, bottom - top]}
    tile.setdefault("scene", str(photo["sha256"])[:12])
    for kind in TARGETS:
        tile.pop(kind.key, None)  # type: ignore[misc]
    if BoxTarget.has(photo):
        tile["uncut"], tile["boxes"] = _boxes_in(np.reshape(boxes_of(photo), (-1, 6)), window)
    if mask is not None:
        part = mask[top:bottom, left:right]
        if (part == IGNORED).all():
            return None
        tile["mask"] = {"shapes": _shapes(part)}
    return tile


def _boxes_in(rows: Array, window: Window) -> tuple[list[list[float]], list[list[float]]]:
    """Return the boxes that reach into a window: as they are, and as the window shows them."""
    sides = np.subtract(window[2:], window[:2])
    shown = rows.astype(float)
    shown[:, CORNERS] = (rows[:, CORNERS] - window[:2] * 2).clip(0, np.tile(sides, 2)).round(2)
    area, whole = ((each[:, 3:5] - each[:, 1:3]).prod(1) for each in (shown, rows))
    is_cut = area < np.minimum(LEAST_SHOWN * whole, ENOUGH_OF_A_VIEW * sides.prod())
    shown[is_cut & (rows[:, STANDING] == Standing.ORDINARY), STANDING] = Standing.DIFFICULT
    return rows[area > 0].tolist(), shown[area > 0].tolist()


def _shapes(pixels: Array) -> list[list[object]]:
    """A tile keeps its own part of the mask, so that reading it never decodes the whole."""
    numbers = np.flatnonzero(areas(pixels)).tolist()
    return [[number, outlines.region(pixels == number)] for number in numbers if number]


def whole_photos(items: Iterable[Item], root: Path) -> list[Item]:
    """Put the tiles of each photo together again, as one item. Other items stay as they are."""
    whole, tiles_by_photo = [], defaultdict(list)
    for item in items:
        if "window" in item:
            tiles_by_photo[item["split"], str(item["id"]).rpartition(":")[0]].append(item)
        else:
            whole.append(item)
    for (_, id_), parts in tiles_by_photo.items():
        photo = parts[0] | {"id": id_}
        del photo["window"]
        if BoxTarget.has(photo):
            del photo["uncut"]
            photo["boxes"] = list(map(list, sorted({tuple(b) for p in parts for b in p["uncut"]})))
        photo["size"] = np.max([part["window"][2:] for part in parts], 0).tolist()
        if MaskTarget.has(photo):
            # A tile of only ignored pixels is no item, so the tiles may not reach the photo's edges.
            (picture,) = loader.pictures(root, [photo], 8, "white")
            if isinstance(picture, Picture):
                photo["size"] = [picture.width, picture.height]
            photo["mask"] = {"tiles": parts}
        whole.append(photo)
    return whole
