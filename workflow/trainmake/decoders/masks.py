"""An item's mask, upright and at its photo's size, from a file or from outlines. Every mask enters through here."""

import functools
from pathlib import Path

import numpy as np

from trainmake.decoders import imagefile, loader, maskfile, outlines
from trainmake.tables.index import Item
from trainmake.tables.masks import IGNORED, stretched
from trainmake.tables.rows import Array


def read(root: Path, item: Item) -> Array:
    given, (width, height) = item["mask"], item["size"]
    if "tiles" in given:
        whole = np.full((height, width), IGNORED, np.uint8)
        for tile in given["tiles"]:
            left, top, right, bottom = tile["window"]
            whole[top:bottom, left:right] = read(root, tile)
        return whole
    if "parts" in given:
        return functools.reduce(
            np.maximum, (read(root, item | {"mask": m}) for m in given["parts"])
        )
    turn = given.get("turn", 1)
    if "file" in given:
        data = loader.read_checked(root, given["file"], given["sha256"])
        pixels = maskfile.classified(maskfile.read(data, None).values, given["values"])
    else:
        sides = (width, height) if imagefile.is_sideways(turn) else (height, width)
        pixels = outlines.painted(given["shapes"], given.get("frame", sides[::-1]), *sides)
    return stretched(imagefile.turned(pixels, turn), height, width)
