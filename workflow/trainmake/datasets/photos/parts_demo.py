"""Demo photos of washers on a belt: good ones, and some with a scratch, a stain or a chip, which have masks."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_WIDTH, _HEIGHT = 192, 160
_DEFECTS = ("scratch", "stain", "chip")
_DEFECTIVE_EVERY = 5


def washer(random: np.random.Generator, defect: str | None) -> tuple[Image.Image, Image.Image]:
    """Return a photo, and the mask of its defect."""
    centre = np.array([_WIDTH, _HEIGHT]) / 2 + random.uniform(-12, 12, 2)
    y, x = np.ogrid[:_HEIGHT, :_WIDTH]
    radius, angle = np.hypot(x - centre[0], y - centre[1]), np.arctan2(y - centre[1], x - centre[0])
    belt = 50 + 8 * np.sin(x / 3 + random.uniform(0, 7))
    metal = 170 + 25 * np.cos(2 * angle + random.uniform(0, 7)) + 4 * np.sin(2 * radius)
    grey = np.where((radius > 20) & (radius < 62), metal, belt)

    mask, turn = Image.new("L", (_WIDTH, _HEIGHT)), random.uniform(0, 7)
    spot = centre + (60 if defect == "chip" else 41) * np.array([np.cos(turn), np.sin(turn)])
    if defect == "scratch":
        reach = 15 * np.array([np.cos(turn + 1), np.sin(turn + 1)])
        ImageDraw.Draw(mask).line([*(spot - reach), *(spot + reach)], 255, 2)
    elif defect:
        size = random.uniform(5, 9)
        ImageDraw.Draw(mask).ellipse([*(spot - size), *(spot + size)], 255)
    grey = np.where(np.asarray(mask) > 0, belt if defect == "chip" else 0.55 * grey, grey)
    lit = grey[..., None] * random.uniform(0.9, 1.1) * [0.97, 1, 1.04]
    pixels = (lit + random.normal(0, 3, lit.shape)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(0.6)), mask


def draw(root: Path, count: int) -> None:
    for number in range(count):
        defect = None if number % _DEFECTIVE_EVERY else _DEFECTS[number % len(_DEFECTS)]
        photo, mask = washer(np.random.default_rng([5, number]), defect)
        folder = root / (defect or "good")
        folder.mkdir(exist_ok=True)
        photo.save(folder / f"{number:05d}.jpg", quality=90)
        if defect:
            mask.save(folder / f"{number:05d}_mask.png")
