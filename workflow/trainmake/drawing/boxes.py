"""Boxes drawn over photos."""

import colorsys
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from trainmake import console
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tables.rows import Array

Colour = tuple[int, ...]
RED, GREEN = (255, 60, 50), (60, 230, 90)
_GOLDEN_TURN = 0.618
_font = functools.cache(ImageFont.load_default)


class Mark(NamedTuple):
    corners: Iterable[float]
    """In fractions of the picture's longer side."""
    colour: Colour
    text: str = ""
    """A mark without text is drawn thin."""


def class_marks(names: Sequence[str], rows: Array, *, scored: bool = False) -> list[Mark]:
    """Return a mark for each of (n,6) boxes, with its class's colour and name, and its score if `scored`."""
    marks = []
    for row in rows.tolist():
        hue = (0.15 + _GOLDEN_TURN * row[CLASS]) % 1
        colour = tuple(round(255 * each) for each in colorsys.hsv_to_rgb(hue, 0.7, 1))
        marks.append(
            Mark(row[CORNERS], colour, names[int(row[CLASS])] + f" {row[SCORE]:.2f}" * scored)
        )
    return marks


def drawn(pixels: Array, marks: Iterable[Mark]) -> Array:
    """Return a copy of an (H,W,3) picture with the marks on it, the first on top."""
    image = Image.fromarray(pixels)
    pen, longest = ImageDraw.Draw(image), max(image.size)
    font, thin = _font(max(longest // 56, 9)), max(round(longest / 640), 1)
    for corners, colour, text in reversed(list(marks)):
        left, top, right, bottom = (each * longest for each in corners)
        box = left, top, max(right - 1, left), max(bottom - 1, top)
        pen.rectangle(box, outline=colour, width=thin * (2 if text else 1))
        if text := console.printable(text)[:40]:
            _, _, width, height = pen.textbbox((0, 0), text, font)
            x, y = max(min(left, image.width - width - 2), 0), max(top - height - 1, 0)
            pen.rectangle((x, y, x + width + 1, y + height), colour)
            pen.text((x + 1, y - 1), text, "black", font)
    return np.asarray(image)
