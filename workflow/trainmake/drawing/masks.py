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

_TINT = 0.45
_LEAST_NAMED = 0.002
"""A class with a smaller share of the picture is drawn, and not named."""


def palette(names: Sequence[str]) -> Array:
    """Return (256,3) colours. The background is black, and ignored pixels are white."""
    colours = np.array([boxes.class_colour(number) for number in range(IGNORED + 1)], np.uint8)
    colours[[number for number, name in enumerate(names) if name == BACKGROUND]] = 0
    colours[IGNORED] = 255
    return colours


def overlaid(pixels: Array, mask: Array, names: Sequence[str]) -> Array:
    """Tint and outline each class but the background on an (H,W,3) picture, and name them in a corner."""
    mask, colours = fitted(mask, *pixels.shape[:2]), palette(names)
    strength = np.where(colours.any(1), round(255 * _TINT), 0).astype(np.uint8)[mask]
    is_edge = np.zeros(mask.shape, bool)
    is_edge[1:] = mask[1:] != mask[:-1]
    is_edge[:, 1:] |= mask[:, 1:] != mask[:, :-1]
    strength[is_edge] = 255
    tinted = Image.composite(*map(Image.fromarray, (colours[mask], pixels, strength)))
    shares = areas(mask)[: len(names)] / mask.size
    listed = [n for n in np.argsort(-shares, kind="stable") if shares[n] >= _LEAST_NAMED]
    lines = [
        (drawable(names[n], int(n)), tuple(colours[n].tolist())) for n in listed if colours[n].any()
    ]
    return boxes.with_key(np.asarray(tinted), lines)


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
