"""Drawn JPEGs with grain, so that they compress and decode as photos do."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from trainmake.datasets.photos.demo import landscape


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


def draw_many(folder: Path, numbers: range, width: int, height: int) -> None:
    """Write many JPEGs quickly by copying up to 300, each made unique by a JPEG comment."""
    with tempfile.TemporaryDirectory() as scratch:
        drawn = Path(scratch, "drawn")
        draw_photos(drawn, min(len(numbers), 300), width, height)
        originals = [path.read_bytes() for path in sorted(drawn.iterdir())]
    folder.mkdir(exist_ok=True)
    for number, data in zip(numbers, itertools.cycle(originals)):
        comment = b"\xff\xfe\x00\x0a%08d" % number
        (folder / f"{number:06d}.jpg").write_bytes(data[:2] + comment + data[2:])
