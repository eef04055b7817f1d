"""From any colour space, depth and transparency to 8-bit sRGB."""

import functools
import io

import numpy as np
from PIL import Image, ImageCms

from trainmake.decoders.levels import Levels, to_bytes
from trainmake.decoders.picture import Pixels


def to_srgb(
    image: Image.Image, background: str, no_data: float | None = None, levels: Levels | None = None
) -> Image.Image:
    profile, alpha = image.info.get("icc_profile"), None
    if is_deep(image):
        samples = np.asarray(image)
        if "transparency" in image.info:
            alpha = Image.fromarray(samples != image.info["transparency"]).convert("L")
        image = Image.fromarray(to_bytes(samples, no_data, levels))
    elif image.has_transparency_data:
        grey = image.mode in ("1", "L", "LA")
        image = image.convert("RGBA")
        alpha, image = image.getchannel("A"), image.convert("L" if grey else "RGB")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    found = transform(profile, image.mode)
    if found:
        image = found.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    return (
        Image.composite(image, Image.new("RGB", image.size, background), alpha) if alpha else image
    )


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def is_flattened(pixels: Pixels) -> bool:
    """Whether all but a few pixels are alike, as when one stray value has set the scale."""
    low, high = np.percentile(pixels[::3, ::3], (2, 98), (0, 1))
    return bool((high - low).max() < 2)


@functools.lru_cache(maxsize=32)
def transform(profile: object, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from an ICC profile to sRGB, or None if there is nothing to convert."""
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
