"""A mask file's raw values. Unlike a photo's, they are never scaled, colour-managed or laid over a background.

A value is an id, or a colour, which is `COLOUR` plus its six hexadecimal digits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from trainmake.decoders import imagefile
from trainmake.decoders.picture import Undecodable
from trainmake.tables.rows import Array

COLOUR = 1 << 24
_LOSSY = ("JPEG", "MPO", "AVIF", "HEIF")


class Raw(NamedTuple):
    values: Array
    """(H,W) int32, upright."""
    palette: list[int]
    """The colour of each id, if the file has a palette."""
    is_lossy: bool


def colours(rgb: Array) -> Array:
    """Return the values of (…,3) colours."""
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return np.asarray(COLOUR | red << 16 | green << 8 | blue)


def channels(values: Array | Sequence[int] | int) -> Array:
    """Return (…,3) numbers by which values can be compared. An id counts as the grey of its level."""
    column = np.asarray(values, np.int32)[..., None]
    return np.where(column >= COLOUR, column >> np.array([16, 8, 0], np.int32) & 255, column)


def spelt(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def read(data: bytes, max_pixels: int | None) -> Raw:
    try:
        image = imagefile.opened_image(data, max_pixels)
        is_deep_colour = image.mode in ("RGB", "RGBA") and imagefile.has_16_bits(image)
        image.load()
        # Pillow would keep only the high bytes, and so lose small ids.
        stored = _deep(data) if is_deep_colour else _stored(image)
    except (MemoryError, Undecodable):
        raise
    except Exception as fault:  # the bytes are in memory, so this is no I/O fault
        raise Undecodable(f"damaged image: {fault}") from None
    listed = image.getpalette() if image.mode in ("P", "PA") else None
    is_lossy = image.format in _LOSSY or (image.format == "WEBP" and b"VP8L" not in data[:64])
    return Raw(
        imagefile.turned(_values(stored), imagefile.orientation(image)),
        colours(np.reshape(listed or [], (-1, 3))).tolist(),
        is_lossy,
    )


def _deep(data: bytes) -> Array:
    planes = np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))
    is_grey = planes.ndim == 3 and (planes[..., :3] == planes[..., :1]).all()
    return planes[..., 0] if is_grey else planes[..., 2::-1] >> 8


def _stored(image: Image.Image) -> Array:
    """Return (H,W) ids or (H,W,3) colours. A shape that only the transparency shows is read from that."""
    if image.mode in ("LA", "RGBA"):
        planes = np.asarray(image)
        shown, alpha = planes[..., :-1], planes[..., -1]
        if (shown == shown[0, 0]).all() and alpha.min() < alpha.max():
            return alpha
        return shown if image.mode == "RGBA" else shown[..., 0]
    if image.mode == "PA":
        return np.asarray(image)[..., 0]
    is_plain = image.mode != "1" and len(image.getbands()) == 1
    return np.asarray(image if is_plain else image.convert("L" if image.mode == "1" else "RGB"))


def _values(stored: Array) -> Array:
    if stored.ndim == 3:
        return colours(stored)
    if stored.dtype.kind != "u" and not ((stored % 1 == 0) & (stored < COLOUR)).all():
        raise Undecodable("its values are not whole numbers of up to 24 bits")
    return np.where(stored < 0, 255, stored).astype(np.int32)  # -1 is another way to write "ignore"


def runs(values: Array) -> tuple[Array, Array]:
    """Return the value and the length of each run of equal pixels, row after row."""
    flat = values.ravel()
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    return flat[starts], np.diff(starts, append=len(flat))


def nearest(values: Array | Sequence[int], known: Sequence[int]) -> tuple[Array, Array]:
    """Return the place in `known` of the nearest to each value, and the most that a channel differs."""
    ours = channels(values).astype(np.int64)
    places, least = np.zeros(len(ours), np.intp), np.full(len(ours), np.iinfo(np.int64).max)
    for place, theirs in enumerate(all_theirs := channels(known)):
        is_nearer = (distance := np.square(ours - theirs).sum(1)) < least
        places[is_nearer], least[is_nearer] = place, distance[is_nearer]
    return places, np.abs(ours - all_theirs[places]).max(1)


def classified(values: Array, table: Sequence[Sequence[int]]) -> Array:
    """Give each pixel the class of the nearest value in `table`, whose rows are a value and its class."""
    (known, classes), (found, lengths) = zip(*table, strict=True), runs(values)
    distinct, places = np.unique(found, return_inverse=True)
    numbers = np.array(classes, np.uint8)[nearest(distinct, known)[0]]
    return np.repeat(numbers[places], lengths).reshape(values.shape)
