"""A font that has a name's letters: the one that comes with Matplotlib, or else any on this machine."""

import contextlib
import functools
from collections.abc import Iterator

from PIL import ImageFont

from trainmake import console

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def _paths() -> Iterator[str]:
    from matplotlib import font_manager  # slow to load, and most names are ASCII

    yield font_manager.findfont("DejaVu Sans")
    yield from sorted(font_manager.findSystemFonts())


@functools.cache
def _letters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    with contextlib.suppress(RuntimeError, OSError):
        font = FT2Font(path)
        return frozenset(font.get_charmap() if font.scalable else ())
    return frozenset()


@functools.cache
def _path_for(letters: frozenset[int]) -> str | None:
    return next((path for path in _paths() if letters <= _letters(path)), None)


def _beyond_ascii(text: str) -> frozenset[int]:
    return frozenset(ord(letter) for letter in text if not letter.isascii())


@functools.cache
def _loaded(path: str | None, size: int) -> Font:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


def font_for(text: str, size: int) -> Font:
    return _loaded(None if text.isascii() else _path_for(_beyond_ascii(text)), size)


@functools.cache
def drawable(name: str, number: int) -> str:
    """Return a class's name, or its number if no font has its letters. The console then says which class that is."""
    name = console.printable(name)
    if name.isascii() or _path_for(_beyond_ascii(name)):
        return name
    console.warn(
        f"no font on this machine has the letters of '{name}', so pictures show that class as #{number}. "
        "A font such as Noto Sans CJK would show its name."
    )
    return f"#{number}"
