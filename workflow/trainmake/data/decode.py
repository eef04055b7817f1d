"""From an image file's bytes to an upright sRGB square. Every picture enters through here.

A large JPEG is decoded at a half, a quarter or an eighth of its size, which is several times
faster. The crop then falls between pixels, and rounding it would cost 12 dB, so it is kept exact.
"""

import functools
import io
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageCms, UnidentifiedImageError

from trainmake.data import area
from trainmake.settings import Fit

Pixels = NDArray[np.uint8]

SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".apng",
        ".bmp",
        ".webp",
        ".gif",
        ".tif",
        ".tiff",
        ".avif",
        ".heic",
        ".heif",
        ".hif",
        ".mpo",
        ".ppm",
        ".pgm",
        ".pbm",
        ".jp2",
    ]
)
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
_OVERSAMPLING = {"area": 1.9, "bicubic": 3}
"""A reduced JPEG keeps this many pixels for each of the result's, along its shorter side."""
_T = Image.Transpose
# EXIF orientation: how to turn it upright, and whether that reverses the upright x and y.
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
Image.MAX_IMAGE_PIXELS = None  # `max_pixels` takes its place
cv2.setNumThreads(1)  # images are decoded side by side instead
warnings.filterwarnings("ignore", module=r"PIL\.")


class Undecodable(Exception):
    """The content is at fault, so trying again would not help."""


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    fit: Fit
    size: int
    resample: Literal["area", "bicubic"] = "area"
    background: str = "white"
    max_pixels: int = 300_000_000


@dataclass(frozen=True)
class Picture:
    pixels: Pixels
    """Upright, RGB, and perhaps reduced."""
    width: int
    height: int
    scale: int = 1
    origin: tuple[float, float] = (0.0, 0.0)
    """Where the full-size picture's corner lies in `pixels`."""
    notes: tuple[str, ...] = ()


def looks_like_image(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(16)
    magic = (b"\xff\xd8\xff", b"\x89PNG", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
    brands = (b"WEBP", b"avif", b"avis", b"heic", b"heix", b"mif1")
    return (
        head.startswith(magic)
        or head[8:12] in brands
        or (head[:2] == b"BM" and head[6:10] == bytes(4))
    )


def read(
    data: bytes,
    *,
    at_least: int | None = None,
    background: str = "white",
    max_pixels: int = 300_000_000,
) -> Picture:
    """The first frame. With `at_least`, a JPEG may be reduced as long as its sides stay that long."""
    if not data:
        raise Undecodable("empty file")
    try:
        return _read(data, at_least, background, max_pixels)
    except (MemoryError, ImportError, Undecodable):
        raise
    except Exception as fault:  # the bytes are in memory, so this is no I/O fault
        if "out of memory" in str(fault).lower():
            raise MemoryError from fault
        raise Undecodable(f"damaged image: {fault}") from None


def _read(data: bytes, at_least: int | None, background: str, max_pixels: int) -> Picture:
    try:
        opened = Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        return _read_float_tiff(data, background, max_pixels)
    width, height = opened.size
    _refuse_huge(width, height, max_pixels)
    deep = any(";16" in str(tile.args) for tile in opened.tile) and opened.format in ("PNG", "TIFF")
    scale = 1
    if at_least and (draft := opened.draft(None, (at_least, at_least))):
        scale = round(width / draft[1][2])
    if (
        opened.format in ("JPEG", "MPO")
        and (pixels := _plain_jpeg(opened, data, scale)) is not None
    ):
        return Picture(pixels, width, height, scale)
    opened.load()
    if scale == 1:
        width, height = opened.size  # loading a TIFF turns it
    image = _to_srgb(opened, background)
    notes = ("low_bits",) if deep and np.asarray(image).max() <= 16 else ()
    origin = (0.0, 0.0)
    if turn := _TURNS.get(_orientation(opened)):
        image = image.transpose(turn[0])
        if turn[0] in (_T.TRANSPOSE, _T.TRANSVERSE, _T.ROTATE_90, _T.ROTATE_270):
            width, height = height, width
        origin = (
            turn[1] * (image.width - width / scale),
            turn[2] * (image.height - height / scale),
        )
    return Picture(np.asarray(image), width, height, scale, origin, notes)


def _plain_jpeg(opened: Image.Image, data: bytes, scale: int) -> Pixels | None:
    """OpenCV gives Pillow's pixels a fifth sooner, where nothing needs turning or converting."""
    profile = opened.info.get("icc_profile")
    if opened.mode != "RGB" or _orientation(opened) != 1 or _transform(profile, "RGB"):
        return None
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    if scale > 1:
        flags |= getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{scale}")  # the bit for the scale alone
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    return None if pixels is None else np.asarray(pixels, np.uint8)


def _read_float_tiff(data: bytes, background: str, max_pixels: int) -> Picture:
    """Pillow has no mode for colour in floats, so OpenCV reads it."""
    tags = Image.Exif()
    if data.startswith((b"II*\0", b"MM\0*")):
        tags.load(data)
    width, height, sample_format = (tags.get(tag) for tag in (256, 257, 339))
    if not (
        isinstance(width, int) and isinstance(height, int) and 3 in np.ravel(sample_format or 0)
    ):
        raise Undecodable("not an image")
    _refuse_huge(width, height, max_pixels)
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None or samples.ndim != 3 or samples.shape[2] < 3:
        raise Undecodable("damaged or unsupported TIFF")
    image = _to_srgb(
        Image.fromarray(_to_bytes(samples[..., [2, 1, 0, 3][: samples.shape[2]]])), background
    )
    return Picture(np.asarray(image), image.width, image.height)


def _refuse_huge(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise Undecodable(f"{width}x{height} is more than max_pixels ({max_pixels})")


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(0x0112, 1))
    except (ValueError, TypeError, SyntaxError, OSError):
        return 1  # damaged EXIF does not spoil the pixels


def _to_srgb(image: Image.Image, background: str) -> Image.Image:
    profile, alpha = image.info.get("icc_profile"), None
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        if "transparency" in image.info:
            alpha = Image.fromarray(samples != image.info["transparency"]).convert("L")
        image = Image.fromarray(_to_bytes(samples))
    elif image.has_transparency_data:
        grey = image.mode in ("1", "L", "LA")
        image = image.convert("RGBA")
        alpha, image = image.getchannel("A"), image.convert("L" if grey else "RGB")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    if transform := _transform(profile, image.mode):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    return (
        Image.composite(image, Image.new("RGB", image.size, background), alpha) if alpha else image
    )


def _to_bytes(samples: NDArray[np.generic]) -> Pixels:
    """Integers span 16 bits. Floats span 1, 255 or 65535, or their own range if they overshoot it."""
    values = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    values -= min(float(values.min()), 0)
    peak = float(values.max())
    spans = (1.0, 255.0) if samples.dtype.kind == "f" else ()
    span = next((span for span in spans if peak <= 16 * span), 65535.0)
    return np.rint(values * (255 / max(span, peak))).astype(np.uint8)


@functools.lru_cache(maxsize=32)
def _transform(profile: object, mode: str) -> ImageCms.ImageCmsTransform | None:
    if not isinstance(profile, bytes):
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        # Without NOCACHE a transform cannot be shared between threads.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None  # viewers ignore a profile that is damaged or is for another mode


def square(picture: Picture, how: Preprocessing) -> tuple[Pixels, tuple[str, ...]]:
    """(S,S,3) pixels, and what the summary should count about this picture."""
    width, height, left, top = picture.width, picture.height, 0, 0
    notes = picture.notes + (("small",) if min(width, height) < how.size else ())
    if how.fit == "crop":
        side = min(width, height)
        left, top, width, height = (width - side) // 2, (height - side) // 2, side, side
    x, y = picture.origin[0] + left / picture.scale, picture.origin[1] + top / picture.scale
    box = (x, y, x + width / picture.scale, y + height / picture.scale)
    if how.resample == "bicubic":
        image = Image.fromarray(picture.pixels)
        return np.asarray(image.resize((how.size, how.size), Image.Resampling.BICUBIC, box)), notes
    if picture.scale == 1:
        crop = picture.pixels[top : top + height, left : left + width]
        return np.asarray(
            cv2.resize(crop, (how.size, how.size), interpolation=cv2.INTER_AREA), np.uint8
        ), notes
    return area.average(picture.pixels, box, how.size), notes


def prepare(data: bytes, how: Preprocessing) -> tuple[Pixels, tuple[str, ...]]:
    picture = read(
        data,
        at_least=math.ceil(_OVERSAMPLING[how.resample] * how.size),
        background=how.background,
        max_pixels=how.max_pixels,
    )
    return square(picture, how)
