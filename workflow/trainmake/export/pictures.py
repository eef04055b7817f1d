"""Turning a picture into an export's input, by the `preprocessing` that the export records."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from trainmake.decoders import area, imagefile
from trainmake.decoders.picture import Picture
from trainmake.tables import canvas
from trainmake.tables.rows import Array

BYTE_KINDS = ("photo", "pixels")
"""The kinds of preprocessing whose input is uint8 RGB. Each is also the name of that input."""
KINDS = ("image", *BYTE_KINDS)


def to_planes(pixels: Array) -> Array:
    """Convert (H,W,3) uint8 pixels to (3,H,W) float32 in [0,1]."""
    return pixels.transpose(2, 0, 1) / np.float32(255)


def from_planes(images: Array) -> Array:
    """Convert (B,3,H,W) images in [0,1] to (B,H,W,3) uint8."""
    return np.rint(images.clip(0, 1) * 255).astype(np.uint8).transpose(0, 2, 3, 1)


def least_side(about: Mapping[str, Any]) -> int | None:
    """Return the least side at which to decode a JPEG for the export, or None for its full size."""
    how = about["preprocessing"]
    if how["kind"] == "pixels":
        return gate_side(how["size"])
    return imagefile.least_side(imagefile.Preprocessing.of(how)) if how["kind"] == "image" else None


def gate_side(size: canvas.Size) -> int:
    """Return the least side at which the gate decodes a JPEG, for a network that takes `size`."""
    return 4 * max(canvas.sides(size))


def as_bytes(pixels: Array, how: Mapping[str, Any], longest_side: int | None) -> Array:
    """Return what an app gives to a file that takes `photo` or `pixels`, for an (H,W,3) picture."""
    pads = how.get("fit") == "pad"
    if how["kind"] == "photo":
        return area.within(pixels, longest_side, keep_shape=pads)
    across, down = canvas.sides(how["size"])
    width, height = (
        canvas.fitted_sides(how["size"], pixels.shape[1::-1]) if pads else (across, down)
    )
    # Phones resize bilinearly, with no filter against aliasing.
    resized = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
    return np.pad(resized, [(0, down - height), (0, across - width), (0, 0)])


def picture_input(picture: Picture, about: Mapping[str, Any]) -> Array:
    """Convert a picture to one input row for the export whose metadata is `about`."""
    how = about["preprocessing"]
    if how["kind"] in BYTE_KINDS:
        return as_bytes(picture.pixels, how, about.get("longest_side"))
    square = imagefile.square(picture, imagefile.Preprocessing.of(how))[0]
    return np.ascontiguousarray(to_planes(square))
