"""A network's input as a canvas: a photo is scaled until it just fits, and lies in the top left corner."""

from collections.abc import Sequence

Size = int | Sequence[int]
"""The side of a square, or a width and a height."""
IN_PATHS = r"[1-9]\d{0,3}(?:x[1-9]\d{0,3})?"


def sides(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def recorded(size: Size) -> int | list[int]:
    """Return the size as a meta.json holds it."""
    width, height = sides(size)
    return width if width == height else [width, height]


def format_size(size: Size) -> str:
    return "x".join(map(str, dict.fromkeys(sides(size))))


def parse_size(text: str) -> Size:
    return tuple(map(int, text.split("x"))) if "x" in text else int(text)


def fitted_sides(size: Size, photo: Sequence[int]) -> tuple[int, int]:
    """Return the width and the height that a photo with those sides has on the canvas."""
    across, down = sides(size)
    new, old = min((across, photo[0]), (down, photo[1]), key=lambda pair: pair[0] / pair[1])
    return max(round(new * photo[0] / old), 1), max(round(new * photo[1] / old), 1)


def scale_of(picture: Sequence[int], photo: Sequence[int]) -> float:
    """Return the pixels of a `picture` for each of a photo's. The picture is its canvas, or itself at another size."""
    shorter, longer = sorted((0, 1), key=photo.__getitem__)
    # The longer side has the smaller rounding error, but on a narrow canvas it may not reach the edge.
    scale = picture[longer] / photo[longer]
    fits = scale * (photo[shorter] - 1) <= picture[shorter] + 1
    return scale if fits else picture[shorter] / photo[shorter]
