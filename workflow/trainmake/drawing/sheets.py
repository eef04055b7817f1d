"""Contact sheets and previews: pictures in a grid."""

import math
from pathlib import Path

import cv2
import numpy as np

from trainmake.artifact import files
from trainmake.tables.rows import Array

_GAP = 2


def grid(pictures: Array, columns: int) -> Array:
    """Tile (N,H,W,3) uint8 pictures into one picture."""
    count, height, width, _ = pictures.shape
    columns = min(columns, count)
    down, across = height + _GAP, width + _GAP
    shape = (math.ceil(count / columns) * down + _GAP, columns * across + _GAP, 3)
    sheet = np.full(shape, 255, np.uint8)
    for number, picture in enumerate(pictures):
        top, left = _GAP + number // columns * down, _GAP + number % columns * across
        sheet[top : top + height, left : left + width] = picture
    return sheet


def compare(*kinds: Array, columns: int) -> Array:
    """Tile several (N,H,W,3) sets with matching pictures above each other, wrapping after `columns`."""
    count = len(kinds[0])
    columns = min(columns, count)
    blank = np.full((-count % columns, *kinds[0].shape[1:]), 255, np.uint8)
    filled = [np.concatenate([kind, blank]) for kind in kinds]
    rows = np.stack([kind.reshape(-1, columns, *kind.shape[1:]) for kind in filled], axis=1)
    return grid(rows.reshape(-1, *rows.shape[3:]), columns)


def spread(count: int, most: int) -> list[int]:
    """Return up to `most` evenly spaced positions below `count`, so that sorted data shows all classes."""
    shown = min(count, most)
    return [number * count // shown for number in range(shown)]


def save(path: Path, picture: Array) -> None:
    # OpenCV's PNG encoder takes a fifth of Pillow's time.
    files.write(path, cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes())


def save_jpeg(path: Path, pixels: Array) -> None:
    from PIL import Image

    with files.replacing(path) as partial:
        Image.fromarray(pixels).save(partial, "JPEG", quality=90)
