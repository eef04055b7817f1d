"""Boxes and classes' names, drawn over photos."""

import colorsys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from trainmake import console
from trainmake.drawing.fonts import drawable, font_for
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tables.rows import Array

Colour = tuple[int, ...]
RED, GREEN = (255, 60, 50), (60, 230, 90)
_GOLDEN_TURN = 0.618
_SHADES = (0.7, 1), (0.3, 1), (0.8, 0.7)
"""Saturations and values. Hues alone tell about five classes apart."""


class Mark(NamedTuple):
    corners: Iterable[float]
    """In fractions of the picture's longer side."""
    colour: Colour
    text: str = ""
    """A mark without text is drawn thin."""


def class_colour(number: int) -> Colour:
    hue = (0.15 + _GOLDEN_TURN * number) % 1
    shade = _SHADES[number // 5 % len(_SHADES)]
    return tuple(round(255 * each) for each in colorsys.hsv_to_rgb(hue, *shade))


def class_marks(names: Sequence[str], rows: Array, *, scored: bool = False) -> list[Mark]:
    """Return a mark for each of (n,6) boxes, with its class's colour and name, and its score if `scored`."""
    return [
        Mark(
            row[CORNERS],
            class_colour(number),
            drawable(names[number], number) + f" {row[SCORE]:.2f}" * scored,
        )
        for row in rows.tolist()
        for number in [int(row[CLASS])]
    ]


def drawn(pixels: Array, marks: Iterable[Mark]) -> Array:
    """Return a copy of an (H,W,3) picture with the marks on it, the first on top."""
    image = Image.fromarray(pixels)
    pen, longest = ImageDraw.Draw(image), max(image.size)
    thin = max(round(longest / 640), 1)
    for corners, colour, text in reversed(list(marks)):
        left, top, right, bottom = (each * longest for each in corners)
        box = left, top, max(right - 1, left), max(bottom - 1, top)
        pen.rectangle(box, outline=colour, width=thin * (2 if text else 1))
        if text:
            tag = _tag(text, colour, longest)
            image.paste(
                tag,
                (
                    max(min(round(left), image.width - tag.width), 0),
                    max(round(top) - tag.height, 0),
                ),
            )
    return np.asarray(image)


def with_line(pixels: Array, ends: Sequence[float], text: str) -> Array:
    """Return a copy of a picture with a line, a stroke that points forward across it, and a text beside that."""
    image = Image.fromarray(pixels)
    pen, longest = ImageDraw.Draw(image), max(image.size)
    start, end = (complex(*ends[n : n + 2]) * longest for n in (0, 2))
    # Off the middle, where two lines most often meet.
    middle, forward = (start + 3 * end) / 4, (end - start) / abs(end - start) * -1j * longest / 30
    tip = middle + forward
    barbs = [(tip, tip - forward * (0.35 + side * 0.3j)) for side in (-1, 1)]
    for stroke in ((start, end), (middle, tip), *barbs):
        pen.line([(p.real, p.imag) for p in stroke], RED, max(round(longest / 320), 1))
    tag = _tag(text, (255, 255, 255), longest)
    left = min(max(round(middle.real) - tag.width // 2, 0), image.width - tag.width)
    image.paste(
        tag, (left, min(max(round(middle.imag + longest / 25), 0), image.height - tag.height))
    )
    return np.asarray(image)


def with_key(pixels: Array, lines: Iterable[tuple[str, Colour]]) -> Array:
    """Return a copy of a picture with each text on its colour, from the top left corner down."""
    image, top = Image.fromarray(pixels), 0
    for text, colour in lines:
        tag = _tag(text, colour, max(image.size))
        image.paste(tag, (0, top))
        top += tag.height
    return np.asarray(image)


def _tag(text: str, colour: Colour, longest: int) -> Image.Image:
    """Return the text on its colour, at a size that suits a picture with that longer side."""
    text = console.printable(text)[:40]
    font = font_for(text, max(longest // 56, 9 if text.isascii() else 11))
    _, _, width, height = map(round, font.getbbox(text))
    tag = Image.new("RGB", (width + 2, height + 1), colour)
    ImageDraw.Draw(tag).text((1, -1), text, "black", font)
    return tag
