"""From an image file's bytes to an upright sRGB picture of a network's size. Every picture enters through here.

A large JPEG is decoded at a half, a quarter or an eighth of its size, which is several times
faster. The crop then falls between pixels, and rounding it would cost 12 dB, so it is kept exact.
"""

import io
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import pillow_heif
from PIL import Image, PngImagePlugin, UnidentifiedImageError

from trainmake.decoders import area, colour, jpeg, tiff
from trainmake.decoders.levels import Levels, span_of, to_bytes
from trainmake.decoders.picture import Picture, Pixels, Undecodable, refuse_huge
from trainmake.settings import Fit
from trainmake.tables import canvas
from trainmake.tables.rows import Array

SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".png", ".apng", ".bmp", ".webp"),
    *(".gif", ".tif", ".tiff", ".avif", ".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm"),
}
MOST_PIXELS = 300_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
_OVERSAMPLING = {"area": 1.9, "bicubic": 3}
"""The fewest pixels that a reduced JPEG keeps for each output pixel, along its shorter side."""
_T = Image.Transpose
# For each EXIF orientation: the transpose that makes it upright, and whether x and y are reversed.
_TURNS = {
    2: (_T.FLIP_LEFT_RIGHT, True, False),
    3: (_T.ROTATE_180, True, True),
    4: (_T.FLIP_TOP_BOTTOM, False, True),
    5: (_T.TRANSPOSE, False, False),
    6: (_T.ROTATE_270, True, False),
    7: (_T.TRANSVERSE, True, True),
    8: (_T.ROTATE_90, False, True),
}

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `max_pixels` replaces Pillow's own limit
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # a scanner's profile can be large
cv2.setNumThreads(1)  # whole images are decoded in parallel instead
warnings.filterwarnings("ignore", module=r"PIL\.")


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    fit: Fit
    size: canvas.Size
    resample: Literal["area", "bicubic"] = "area"
    background: str = "white"
    max_pixels: int = MOST_PIXELS

    @property
    def side(self) -> int:
        """The longer side."""
        return max(canvas.sides(self.size))

    @classmethod
    def of_cache(cls, settings: Mapping[str, Any]) -> "Preprocessing":
        """Build the settings from those of an image cache."""
        return cls(**{f.name: settings[f.name] for f in fields(cls) if f.name in settings})

    @classmethod
    def of(cls, recorded: Mapping[str, Any]) -> "Preprocessing":
        """Build the settings from the `preprocessing` that an export records."""
        return cls(**{key: recorded[key] for key in ("fit", "size", "resample", "background")})


def looks_like_image(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(16)
    magic = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", *tiff.MAGIC)
    brands = (b"WEBP", b"avif", b"avis", b"heic", b"heix", b"mif1")
    is_bitmap = head[:2] == b"BM" and head[6:10] == bytes(4)
    return head.startswith(magic) or head[8:12] in brands or is_bitmap


def read(
    data: bytes,
    at_least: int | None = None,
    background: str = "white",
    max_pixels: int = MOST_PIXELS,
    levels: Levels | None = None,
) -> Picture:
    """Decode the first frame. With `at_least`, a JPEG may be reduced while no side gets shorter than that."""
    if not data:
        raise Undecodable("empty file")
    try:
        return _read(data, at_least, background, max_pixels, levels)
    except (MemoryError, ImportError, Undecodable):
        raise
    except Exception as fault:  # the bytes are in memory, so this is no I/O fault
        if "out of memory" in str(fault).lower():
            raise MemoryError from fault
        if data.startswith(b"\xff\xd8") and (whole := _unended(data, at_least, max_pixels)):
            return whole
        raise Undecodable(f"damaged image: {fault}") from None


def of_image(image: Image.Image, background: str, levels: Levels | None) -> Picture:
    """Make an image that a program has opened upright and sRGB, as `read` does."""
    try:
        image.load()
    except OSError as fault:
        raise Undecodable(f"damaged image: {fault}") from None
    upright = colour.to_srgb(image, background, tiff.no_data(getattr(image, "tag_v2", {})), levels)
    turn = _TURNS.get(orientation(image))
    if turn:
        upright = upright.transpose(turn[0])
    return Picture(np.asarray(upright), *upright.size)


def _unended(data: bytes, at_least: int | None, max_pixels: int) -> Picture | None:
    """Decode a JPEG that lacks only its end marker. Return None if pixels are missing too."""
    try:
        first, second = (
            _read(each, at_least, "white", max_pixels, None) for each in jpeg.endings(data)
        )
    except (OSError, Undecodable):
        return None
    return first if np.array_equal(first.pixels, second.pixels) else None


def opened_image(data: bytes, max_pixels: int | None) -> Image.Image:
    """Read only the header."""
    opened = Image.open(io.BytesIO(data), formats=_FORMATS)
    if max_pixels:
        refuse_huge(*opened.size, max_pixels)
    return opened


def has_16_bits(unloaded: Image.Image) -> bool:
    tiles = getattr(unloaded, "tile", ())
    return unloaded.format in ("PNG", "TIFF") and any(";16" in str(tile.args) for tile in tiles)


def _read(
    data: bytes, at_least: int | None, background: str, max_pixels: int, levels: Levels | None
) -> Picture:
    try:
        opened = opened_image(data, max_pixels)
    except UnidentifiedImageError:
        if data.startswith(tiff.MAGIC):
            return tiff.read_floats(data, background, max_pixels, levels)
        raise Undecodable("not an image") from None
    (width, height), deep, scale = opened.size, has_16_bits(opened), 1
    if at_least and (draft := opened.draft(None, (at_least, at_least))):
        scale = round(width / draft[1][2])
    if (
        opened.format in ("JPEG", "MPO")
        and (pixels := _plain_jpeg(opened, data, scale)) is not None
    ):
        return Picture(pixels, width, height, scale)
    opened.load()
    if scale == 1:
        width, height = opened.size  # Pillow applies a TIFF's orientation on loading
    tags = getattr(opened, "tag_v2", {})
    if opened.mode == "P" and (palette := tiff.short_palette(tags)):
        opened.putpalette(palette)
    samples = np.asarray(opened) if colour.is_deep(opened) else None
    if deep and opened.mode == "RGB":
        samples = _deep_colours(data, opened)
        if samples is not None and levels:
            opened.paste(Image.fromarray(to_bytes(samples, None, levels)))
    span = None if samples is None else span_of(samples, tiff.no_data(tags))
    image = colour.to_srgb(opened, background, tiff.no_data(tags), levels)
    is_flat = samples is not None and colour.is_flattened(np.asarray(image))
    notes = ("flat",) if is_flat else ()
    origin = (0.0, 0.0)
    number = orientation(opened)
    turn = _TURNS.get(number)
    if turn:
        image = image.transpose(turn[0])
        if is_sideways(number):
            width, height = height, width
        origin = (
            turn[1] * (image.width - width / scale),
            turn[2] * (image.height - height / scale),
        )
    return Picture(np.asarray(image), width, height, scale, origin, notes, span)


def _deep_colours(data: bytes, opened: Image.Image) -> Array | None:
    """Return all 16 bits of an RGB picture, of which Pillow keeps only the highest 8."""
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    is_same = samples is not None and samples.shape == (opened.height, opened.width, 3)
    return samples[..., ::-1] if samples is not None and is_same else None


def _plain_jpeg(opened: Image.Image, data: bytes, scale: int) -> Pixels | None:
    """Decode an upright sRGB JPEG with OpenCV, a fifth faster than Pillow. Return None for others."""
    profile = opened.info.get("icc_profile")
    if opened.mode != "RGB" or orientation(opened) != 1 or colour.transform(profile, "RGB"):
        return None
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    if scale > 1:
        flags |= getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{scale}")  # the bit for the scale alone
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    return None if pixels is None else np.asarray(pixels, np.uint8)


def orientation(image: Image.Image) -> int:
    if image.format == "JPEG" and not image.info.keys() & {"exif", "xmp"}:
        return 1  # asking Pillow would add a tenth to the time of a small photo
    try:
        return int(image.getexif().get(0x0112, 1))
    except (ValueError, TypeError, SyntaxError, OSError):
        return 1  # damaged EXIF does not spoil the pixels


def header(path: Path) -> tuple[int, int, int]:
    """Return an image's width and height as stored, and its EXIF orientation, without decoding it."""
    with path.open("rb") as file:
        try:
            opened = Image.open(file, formats=_FORMATS)
        except (OSError, ValueError, SyntaxError):
            file.seek(0)
            picture = read(file.read())  # a TIFF of floats, which Pillow does not open
            return picture.width, picture.height, 1
        tags = getattr(opened, "tag_v2", {})  # Pillow gives a TIFF's size as upright
        width, height = tags.get(256, opened.width), tags.get(257, opened.height)
        turn = orientation(opened)
        return width, height, turn if turn in _TURNS else 1


def upright_corners(corners: Array, orientation: int) -> Array:
    """Turn (n,4) boxes, in fractions of the stored picture, as `read` turns the picture."""
    if orientation not in _TURNS:
        return corners
    points = corners.reshape(-1, 2, 2)[..., :: -1 if is_sideways(orientation) else 1]
    return np.sort(np.where(_TURNS[orientation][1:], 1 - points, points), 1).reshape(-1, 4)


def turned(stored: Array, orientation: int) -> Array:
    """Turn (H,W) values as `read` turns the picture."""
    if orientation not in _TURNS:
        return stored
    _, across, down = _TURNS[orientation]
    values = stored.T if is_sideways(orientation) else stored
    return values[:: -1 if down else 1, :: -1 if across else 1]


def is_sideways(orientation: int) -> bool:
    return orientation >= 5


def square(picture: Picture, how: Preprocessing) -> tuple[Pixels, tuple[str, ...]]:
    """Return the (H,W,3) pixels at `how.size`, and notes such as `flat` or `small` for the summary to count."""
    pixels = _resized(picture, how)
    notes = picture.notes
    if not notes and how.side > 1 and _is_flat(pixels):
        notes = ("flat",)
    across, down = canvas.sides(how.size)
    is_small = (all if how.fit == "pad" else any)((picture.width < across, picture.height < down))
    return pixels, notes + ("small",) * is_small


def _is_flat(pixels: Pixels) -> bool:
    """Whether no channel's deviation reaches a half. A ninth of the rows can only triple it, so try those first."""
    return bool(
        cv2.meanStdDev(pixels[::9])[1].max() < 1.5 and cv2.meanStdDev(pixels)[1].max() < 0.5
    )


def _resized(picture: Picture, how: Preprocessing) -> Pixels:
    (across, down), left, top = canvas.sides(how.size), 0, 0
    width: float = picture.width
    height: float = picture.height
    if how.fit == "crop":
        width, height = canvas.fitted_sides((picture.width, picture.height), (across, down))
        left, top = (picture.width - width) // 2, (picture.height - height) // 2
    elif how.fit == "pad":
        width, height = max(width, height * across / down), max(height, width * down / across)
    x, y = picture.origin[0] + left / picture.scale, picture.origin[1] + top / picture.scale
    box = (x, y, x + width / picture.scale, y + height / picture.scale)
    if how.resample == "bicubic":
        image = Image.fromarray(picture.pixels)
        return np.asarray(image.resize((across, down), Image.Resampling.BICUBIC, box))
    if picture.scale == 1 and how.fit != "pad":
        crop = picture.pixels[top : top + int(height), left : left + int(width)]
        if across < width < 2 * across and down < height < 2 * down:
            # OpenCV averages squares of four pixels far faster than it averages any other area.
            crop = np.asarray(cv2.resize(crop, (2 * across, 2 * down)), np.uint8)
        return np.asarray(cv2.resize(crop, (across, down), interpolation=cv2.INTER_AREA), np.uint8)
    return area.average(picture.pixels, box, how.size)


def least_side(how: Preprocessing) -> int:
    """Return the shortest side to which a JPEG may be reduced before it is resized to `how.size`."""
    return math.ceil(_OVERSAMPLING[how.resample] * how.side)


def reduction(picture: Picture, at_least: int) -> int:
    """Return the factor by which `read` reduces a JPEG of the picture's size."""
    most = max(min(picture.width, picture.height) // at_least, 1)
    return next(factor for factor in (8, 4, 2, 1) if factor <= most)


def prepare(data: bytes, how: Preprocessing) -> tuple[Pixels, tuple[str, ...]]:
    return square(read(data, least_side(how), how.background, how.max_pixels), how)
