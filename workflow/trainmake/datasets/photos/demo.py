"""Demo photos: landscapes by day, at sunset and by night, in class folders."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

# Zenith, horizon, sun and ground.
_PALETTES = {
    "day": ((60, 130, 230), (200, 230, 250), (255, 245, 160), (70, 160, 70)),
    "night": ((8, 10, 45), (45, 60, 120), (235, 235, 245), (25, 55, 65)),
    "sunset": ((90, 50, 140), (255, 150, 60), (255, 220, 120), (110, 65, 55)),
}


def landscape(random: np.random.Generator, time: str, width: int, height: int) -> Image.Image:
    zenith, horizon, sun, ground = np.clip(
        np.array(_PALETTES[time]) + random.normal(0, 18, (4, 3)), 0, 255
    )
    y, x = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    sky = zenith + (horizon - zenith) * np.minimum(y * 1.5, 1)[..., None]
    pixels = np.repeat(sky.astype(np.uint8), width, 1)
    distance = np.hypot(
        (x - random.uniform(0.25, 0.75)) * width / height, y - random.uniform(0.12, 0.42)
    )
    glow = np.minimum((random.uniform(0.09, 0.17) - distance) * 30, 1)
    lit = np.nonzero(glow > 0)
    behind = sky[lit[0], 0]
    pixels[lit] = behind + (sun - behind) * glow[lit][:, None]
    image = Image.fromarray(pixels)
    for level, shade in ((0.6, 1.0), (0.8, 0.6)):
        level += random.uniform(-0.08, 0.08)
        ridge = level + 0.08 * np.sin(x * random.uniform(3, 8) + random.uniform(0, 7))
        image.paste(tuple(map(int, ground * shade)), mask=Image.fromarray(y > ridge))
    return image


def draw(root: Path, count: int) -> None:
    for number in range(count):
        random, time = np.random.default_rng([1, number]), list(_PALETTES)[number % 3]
        image = landscape(random, time, 128, 96)
        x, y, size = (int(v) for v in random.integers((30, 62, 8), (98, 80, 15)))
        pen = ImageDraw.Draw(image)
        pen.rectangle(
            (x - size, y, x + size, y + size), tuple(int(v) for v in random.integers(150, 255, 3))
        )
        pen.polygon([(x - size - 3, y), (x + size + 3, y), (x, y - size)], (170, 50, 40))
        (root / time).mkdir(exist_ok=True)
        image.save(root / time / f"{number:05d}.jpg", quality=90)
