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
SMALL = 32
"""Ids under this are too near each other to have been chosen as shades of grey."""
_LOSSY = ("JPEG", "MPO", "AVIF", "HEIF")


class Raw(NamedTuple):
    values: Array
    """(H,W) int32, upright."""
    palette: list[int]
    """The colour of each id, if the file has a palette."""
    is_lossy: bool
    has_two_tones: bool
    """Whether the file could hold nothing but black and white."""


def colours(rgb: Array) -> Array:
    """Return the values of (…,3) colours."""
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return np.asarray(COLOUR | red << 16 | green << 8 | blue)


def channels(values: Array | Sequence[int] | int) -> Array:
    """Return (…,3) numbers by which values can be compared. An id counts as the grey of its level."""
    column = np.asarray(values, np.int32)[..., None]
    return np.where(column >= COLOUR, column >> np.array([16, 8, 0], np.int32) & 255, column)


def is_colour(value: int) -> bool:
    return value >= COLOUR


def format_value(value: int) -> str:
    return f"#{value - COLOUR:06x}" if is_colour(value) else str(value)


def read(data: bytes, max_pixels: int | None) -> Raw:
    try:
        image = imagefile.opened_image(data, max_pixels)
        stored = _stored(image, data)
    except (MemoryError, Undecodable):
        raise
    except Exception as fault:  # the bytes are in memory, so this is no I/O fault
        raise Undecodable(f"damaged image: {fault}") from None
    values = imagefile.turned(_values(stored), imagefile.orientation(image))
    palette = np.reshape((image.mode in ("P", "PA") and image.getpalette()) or [], (-1, 3))
    is_lossy = image.format in _LOSSY or (image.format == "WEBP" and b"VP8L" not in data[:64])
    if not _are_levels(palette):
        return Raw(values, colours(palette).tolist(), is_lossy, image.mode == "1")
    levels = palette[:, 0].astype(np.int32)
    return Raw(levels.take(values, mode="clip"), [], is_lossy, {*levels} <= {0, 255})


def _are_levels(palette: Array) -> bool:
    """Whether a palette only stores a grey picture, as in any GIF, whose encoder may have renumbered the greys."""
    is_blank = len(palette) != 1 and not palette.any()
    return not is_blank and bool((palette == palette[:, :1]).all())


def _unchanged(data: bytes) -> Array:
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))


def _stored(image: Image.Image, data: bytes) -> Array:
    """Return (H,W) ids or (H,W,3) colours."""
    if image.mode in ("RGB", "RGBA") and imagefile.has_16_bits(image):
        # Pillow would keep only the high bytes, and so lose small ids.
        deep = _unchanged(data)
        return deep[..., 0] if (deep[..., :3] == deep[..., :1]).all() else deep[..., 2::-1] >> 8
    if image.format == "PPM" and image.mode == "L":
        return _unchanged(data)  # Pillow would stretch the values to 255
    if image.mode in ("LA", "RGBA"):
        shown = _unless_transparent(np.asarray(image))
        return shown if shown.shape[2] == 3 else shown[..., 0]
    if image.mode == "PA":
        return np.asarray(image)[..., 0]
    is_plain = image.mode != "1" and len(image.getbands()) == 1
    return np.asarray(image if is_plain else image.convert("L" if image.mode == "1" else "RGB"))


def _unless_transparent(planes: Array) -> Array:
    """Read strokes on a transparent layer. Where all is black or white, the shape is in the alpha alone."""
    shown, alpha = planes[..., :-1], planes[..., -1]
    if alpha.min() == 255 or not (alpha.any() or (shown == shown[0, 0]).all()):
        return shown
    visible = shown[alpha > 0]
    if not visible.any() or visible.min() == 255:
        return alpha[..., None]
    # Each colour may have an opacity of its own, and its soft edge is cut at half of that.
    shades = colours(shown) - COLOUR if shown.shape[2] == 3 else shown[..., 0]
    opacity = np.zeros(COLOUR, np.uint8)
    np.maximum.at(opacity, shades, alpha)
    return np.asarray(shown * (alpha > opacity[shades] // 2)[..., None])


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
    all_theirs = channels(known)
    for place, theirs in enumerate(all_theirs):
        distance = np.square(ours - theirs).sum(1)
        is_nearer = distance < least
        places[is_nearer], least[is_nearer] = place, distance[is_nearer]
    return places, np.abs(ours - all_theirs[places]).max(1)


def classified(values: Array, table: Sequence[Sequence[int]]) -> Array:
    """Give each pixel the class of the nearest value in `table`, whose rows are a value and its class."""
    (known, classes), (found, lengths) = zip(*table, strict=True), runs(values)
    distinct, places = np.unique(found, return_inverse=True)
    numbers = np.array(classes, np.uint8)[nearest(distinct, known)[0]]
    return np.repeat(numbers[places], lengths).reshape(values.shape)
