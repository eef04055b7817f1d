"""Outlines in the compact form that the index keeps, and the masks that they make.

An outline is a list of parts. A part is a polygon, as the base64 of its float32 coordinates, or COCO's
run-length encoding, with a `box` if it covers only that part of the picture.
"""

import base64
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as rle

from trainmake.tables import masks
from trainmake.tables.rows import Array

Part = str | dict[str, Any]
_FAR = 4
"""Points are kept within this many sides of the picture, since drawing takes memory for a whole edge."""


def polygon(coordinates: Sequence[float] | None) -> str | None:
    """Pack x0, y0, x1, y1 and so on. Return None unless they are at least three points."""
    if coordinates is None or len(coordinates) < 6 or len(coordinates) % 2:
        return None
    return _packed(coordinates)


def rectangle(left: float, top: float, right: float, bottom: float) -> str:
    return _packed([left, top, right, top, right, bottom, left, bottom])


def _packed(coordinates: Sequence[float]) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(np.array(coordinates, "<f4").tobytes()).decode()


def region(inside: Array) -> dict[str, Any]:
    """Pack (H,W) booleans."""
    counts = rle.encode(np.asfortranarray(inside, np.uint8))["counts"]
    return {"size": list(inside.shape), "counts": counts.decode()}


def run_lengths(given: Any) -> dict[str, Any] | None:
    """Pack COCO's encoding, whose counts are a list or a string. Return None unless they fill its size."""
    try:
        (height, width), counts = map(int, given["size"]), given["counts"]
        runs = _runs(counts) if isinstance(counts, str) else list(map(int, counts))
        if min(height, width) < 1 or min(runs) < 0 or not sum(runs) == height * width < 1 << 31:
            return None
    except (TypeError, ValueError, KeyError, OverflowError):
        return None
    if not isinstance(counts, str):
        listed = {"size": [height, width], "counts": runs}
        counts = rle.frPyObjects(listed, height, width)["counts"].decode()
    return {"size": [height, width], "counts": counts}


def _runs(text: str) -> list[int]:
    """Read COCO's string. pycocotools gives only whole masks, with stray memory after runs that fall short."""
    runs: list[int] = []
    value = shift = 0
    for code in (each - ord("0") for each in text.encode("ascii")):
        value, shift = value | (code & 31) << shift, shift + 5
        if shift > 40 or not 0 <= code < 64:
            raise ValueError("no run lengths")
        if not code & 32:
            value -= bool(code & 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


class _Patch(NamedTuple):
    area: float
    left: int
    top: int
    inside: Callable[[], Array]


def _polygon_patch(part: str, scale: Array, sides: Array) -> _Patch | None:
    points = np.frombuffer(base64.b64decode(part), "<f4").reshape(-1, 2) * scale
    # Rounding gives a polygon the same pixels whether it was written in fractions or not.
    points = points.clip(-_FAR * sides, _FAR * sides).round(2)
    start, end = np.floor(points.min(0)).clip(0, sides), np.ceil(points.max(0)).clip(0, sides)
    width, height = (end - start).astype(int).tolist()
    if not width * height:
        return None
    (runs,) = rle.frPyObjects([(points - start).ravel().tolist()], height, width)
    return _Patch(float(rle.area(runs)), int(start[0]), int(start[1]), lambda: rle.decode(runs))


def _runs_patch(part: dict[str, Any], scale: Array, sides: Array) -> _Patch | None:
    box = np.reshape(part["box"], (2, 2)) * scale if "box" in part else np.array([[0, 0], sides])
    start, end = box.clip(-_FAR * sides, _FAR * sides).round().astype(int)
    (width, height), (left, top) = end - start, start.clip(0)
    if min(width, height) < 1:
        return None

    def inside() -> Array:
        whole = masks.stretched(rle.decode(part), height, width)
        return whole[top - start[1] :, left - start[0] :]

    return _Patch(rle.area(part) * (width * height / np.prod(part["size"])), left, top, inside)


def painted(
    shapes: Iterable[Sequence[Any]], frame: Sequence[float], height: int, width: int
) -> Array:
    """Return the (H,W) mask of shapes that are each a class's number and then an outline's parts.

    `frame` is the picture's width and height in their coordinates. Where shapes overlap, the smaller wins.
    """
    sides, layers = np.array([width, height]), []
    for number, *parts in shapes:
        found = (
            _polygon_patch(part, sides / frame, sides)
            if isinstance(part, str)
            else _runs_patch(part, sides / frame, sides)
            for part in parts
        )
        patches = [each for each in found if each]
        layers.append((-sum(each.area for each in patches), number, patches))
    pixels = np.zeros((height, width), np.uint8, order="F")  # as pycocotools lays its masks out
    for _, number, patches in sorted(layers, key=lambda layer: layer[:2]):
        for _, left, top, drawn in patches:
            under = pixels[top:, left:]
            inside = drawn()[: len(under), : under.shape[1]]
            np.copyto(under[: len(inside), : inside.shape[1]], number, where=inside > 0)
    return np.ascontiguousarray(pixels)
