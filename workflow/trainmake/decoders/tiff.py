"""What scientific TIFFs need beyond Pillow: no-data values, short colour maps and float colour."""

import io
import struct
from collections.abc import Mapping
from typing import IO, Any

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from trainmake.decoders import colour
from trainmake.decoders.levels import Levels, span_of, to_bytes
from trainmake.decoders.picture import Picture, Undecodable, refuse_huge

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WIDTH, _HEIGHT, _BITS, _BANDS, _COLOUR_MAP, _SAMPLE_FORMAT = 256, 257, 258, 277, 320, 339
_GDAL_NO_DATA = 42113
_FLOAT = 3

Tags = Mapping[int, Any]


def tags_of(file: IO[bytes]) -> Tags:
    """Return the first page's tags, or no tags if the file is not a TIFF."""
    head = file.read(16)
    if not head.startswith(MAGIC):
        return {}
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(head if b"+" in head[2:4] else head[:8])
        file.seek(min(tags.next, file.seek(0, io.SEEK_END)))
        tags.load(file)
        return dict(tags)
    except (struct.error, ValueError, OverflowError):
        return {}


def no_data(tags: Tags) -> float | None:
    """Return the value that marks a missing pixel, if it lies outside the usual 0 to 65535."""
    try:
        value = float(tags.get(_GDAL_NO_DATA, 0))
    except (TypeError, ValueError):
        return None
    return value if value < 0 or value > 65535 else None


def short_palette(tags: Tags) -> bytes | None:
    """Return the colour map as RGB triples if its entries are 8-bit, which libtiff also accepts."""
    entries = np.ravel(tags.get(_COLOUR_MAP, ()))
    if not entries.any() or entries.max() > 255:
        return None
    return entries.reshape(3, -1).T.astype(np.uint8).tobytes()


def read_floats(data: bytes, background: str, max_pixels: int, levels: Levels | None) -> Picture:
    """Decode a float TIFF that Pillow cannot open, with OpenCV. Refuse any other such TIFF."""
    tags = tags_of(io.BytesIO(data))
    width, height = tags.get(_WIDTH), tags.get(_HEIGHT)
    if not (isinstance(width, int) and isinstance(height, int)):
        raise Undecodable("damaged TIFF")
    refuse_huge(width, height, max_pixels)
    bands, samples = tags.get(_BANDS, 1), None
    if _FLOAT in np.ravel(tags.get(_SAMPLE_FORMAT, 1)) and bands in (1, 3, 4):
        samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        bits = np.ravel(tags.get(_BITS, 1))[0]
        raise Undecodable(f"unsupported TIFF: {bands} bands of {bits} bits. Save it as grey or RGB")
    if samples.ndim == 3:
        samples = samples[..., [2, 1, 0, 3][: samples.shape[2]]]
    image = colour.to_srgb(Image.fromarray(to_bytes(samples, no_data(tags), levels)), background)
    pixels = np.asarray(image)
    notes = ("flat",) if colour.is_flattened(pixels) else ()
    return Picture(
        pixels, image.width, image.height, notes=notes, span=span_of(samples, no_data(tags))
    )
