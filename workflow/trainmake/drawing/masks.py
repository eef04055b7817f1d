"""Masks drawn over photos, and saved as files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from trainmake.artifact import files
from trainmake.drawing import boxes
from trainmake.drawing.fonts import drawable
from trainmake.tables import canvas
from trainmake.tables.masks import BACKGROUND, IGNORED, areas, fitted
from trainmake.tables.rows import Array

_DARKEST, _EDGE = 0.55, 0.3
"""A region's colour where the photo is black, and on its outline, as shares of its class's own."""
_LEAST_NAMED = 0.002
"""A class with a smaller share of the picture is drawn, and not named."""


def palette(names: Sequence[str]) -> Array:
    """Return (256,3) colours. The background is black, and ignored pixels are white."""
    colours = np.array([boxes.class_colour(number) for number in range(IGNORED + 1)], np.uint8)
    colours[[number for number, name in enumerate(names) if name == BACKGROUND]] = 0
    colours[IGNORED] = 255
    return colours


def _shaded(pixels: Array, colours: Array) -> Array:
    """Let the photo only shade the colours, so that they match their key whatever lies under them."""
    light = pixels.mean(2, keepdims=True, dtype=np.float32) / 255
    return np.asarray(colours * (_DARKEST + (1 - _DARKEST) * light), np.uint8)


def tinted(pixels: Array, mask: Array, names: Sequence[str]) -> Array:
    """Colour and outline each class but the background on an (H,W,3) picture."""
    mask = fitted(mask, *pixels.shape[:2])
    colours, is_edge = palette(names)[mask], np.zeros(mask.shape, bool)
    is_edge[1:] = mask[1:] != mask[:-1]
    is_edge[:, 1:] |= mask[:, 1:] != mask[:, :-1]
    drawn = np.where(colours.any(2, keepdims=True), _shaded(pixels, colours), pixels)
    drawn[is_edge] = _EDGE * colours[is_edge]
    return drawn


def marked(pixels: Array, is_marked: Array) -> Array:
    """Return the picture in grey, and red where a mask of its shape is true."""
    is_marked = fitted(is_marked.astype(np.uint8), *pixels.shape[:2])[..., None]
    grey = pixels.mean(2, keepdims=True).astype(np.uint8)
    return np.where(is_marked, _shaded(pixels, np.array(boxes.RED)), grey)


def overlaid(pixels: Array, mask: Array, names: Sequence[str]) -> Array:
    """Tint the picture, and name the classes in a corner."""
    colours, shares = palette(names), areas(mask)[: len(names)] / mask.size
    listed = [n for n in np.argsort(-shares, kind="stable") if shares[n] >= _LEAST_NAMED]
    lines = [
        (drawable(names[n], int(n)), tuple(colours[n].tolist())) for n in listed if colours[n].any()
    ]
    return boxes.with_key(tinted(pixels, mask, names), lines)


def on_canvas(pixels: Array, mask: Array, names: Sequence[str]) -> Array:
    """Overlay a photo that lies in the top left corner of a canvas. The mask has the photo's shape."""
    (width, height), result = (
        canvas.fitted_sides(pixels.shape[1::-1], mask.shape[::-1]),
        pixels.copy(),
    )
    result[:height, :width] = overlaid(pixels[:height, :width], mask, names)
    return result


def save(path: Path, mask: Array, names: Sequence[str]) -> None:
    """Write a PNG whose values are the classes' numbers, with a palette that shows them."""
    image = Image.fromarray(mask)
    image.putpalette(palette(names).tobytes())
    with files.replacing(path) as partial:
        image.save(partial, "PNG")
