"""Drawn JPEGs with grain, so that they compress and decode as photos do."""

from pathlib import Path

import numpy as np
from PIL import Image

from trainmake.datasets.folders.demo import landscape


def draw_photos(folder: Path, count: int, width: int, height: int, quality: int = 90) -> None:
    folder.mkdir()
    random = np.random.default_rng(count)
    grain = random.integers(-9, 10, (height, width, 3), np.int16)
    for number in range(count):
        scene = np.asarray(
            landscape(random, "day", 320, 240).resize((width, height), Image.Resampling.BICUBIC)
        )
        Image.fromarray((scene + grain).clip(0, 255).astype(np.uint8)).save(
            folder / f"{number:04d}.jpg", quality=quality
        )
