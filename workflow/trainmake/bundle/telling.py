"""Finding a drawn photo on which an app's usual mistakes change the file's outputs, so that its test can fail."""

import itertools
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from trainmake.datasets.photos.demo import landscape
from trainmake.tables.rows import Array, NamedArrays

MISTAKES: dict[str, Callable[[Array], Array]] = {
    "with red and blue swapped": lambda pixels: pixels[..., ::-1],
    "upside down": lambda pixels: pixels[::-1],
    "all black": np.zeros_like,
}
_WIDTH, _HEIGHT = 320, 240
_MOST_TRIED = 100
_PLAIN_CHANGE = 0.1
"""The search ends at a photo on which every mistake changes an output by this share."""


def _shapes(random: np.random.Generator) -> Image.Image:
    """Draw things of many sizes and colours. A detector finds nothing in a landscape, and so gives only zeros."""

    def colour() -> tuple[int, ...]:
        grey = random.integers(256)
        return tuple((grey + random.uniform() * (random.integers(256, size=3) - grey)).astype(int))

    image = Image.new("RGB", (_WIDTH, _HEIGHT), colour())
    pen, largest = ImageDraw.Draw(image), 2 ** random.uniform(3, 6.5)
    for _ in range(int(2 ** random.uniform(2, 7))):
        centre, reach = random.uniform(0, [_WIDTH, _HEIGHT]), largest * random.uniform(0.1, 1, 2)
        draw = pen.ellipse if random.uniform() < 0.6 else pen.rectangle
        draw([*(centre - reach), *(centre + reach)], colour())
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.5)))


def _change(first: NamedArrays, second: NamedArrays) -> float:
    """Return the largest share by which an output differs: of its length, or of its whole numbers."""

    def of(ours: Array, theirs: Array) -> float:
        if ours.dtype.kind != "f":
            return float(np.mean(ours != theirs))
        longer = max(float(np.linalg.norm(ours)), float(np.linalg.norm(theirs)), 1e-12)
        return float(np.linalg.norm(ours - theirs) / longer)

    return max(of(np.asarray(first[name]), np.asarray(second[name])) for name in first)


def photo(run: Callable[[Array], NamedArrays], rounding: float) -> tuple[Array, list[str]]:
    """Return (H,W,3) pixels, and the mistakes that change their outputs by no more than `rounding` could."""
    random = np.random.default_rng(0)
    drawn = itertools.chain(
        [landscape(random, "day", _WIDTH, _HEIGHT)], (_shapes(random) for _ in range(_MOST_TRIED))
    )
    best = None
    for pixels in map(np.asarray, drawn):
        outputs = run(pixels)
        changes = {
            name: _change(outputs, run(np.ascontiguousarray(wrong(pixels))))
            for name, wrong in MISTAKES.items()
        }
        unseen = [name for name, change in changes.items() if change <= rounding]
        merit = -len(unseen), min(changes.values())
        if best is None or merit > best[0]:
            best = merit, pixels, unseen
        if merit[1] >= _PLAIN_CHANGE:
            break
    assert best is not None
    return best[1:]
