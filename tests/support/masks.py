"""Small datasets with masks, inside data/."""

from pathlib import Path

import numpy as np
from PIL import Image

from support.boxes import picture
from support.datasets import Indexed
from trainmake.decoders import masks

SIZE = (96, 64)
COLOURS = np.array([(0, 0, 0), (250, 50, 80), (20, 200, 240), (120, 120, 120)], np.uint8)


def blocks(*values):
    """A (64,96) mask of the first value, with a rectangle of each of the others."""
    pixels = np.full(SIZE[::-1], values[0])
    for place, value in enumerate(values[1:]):
        pixels[5 + 9 * place : 33 + 9 * place, 3 + 31 * place : 28 + 31 * place] = value
    return pixels


def grey(pixels, dtype=np.uint8):
    return Image.fromarray(np.asarray(pixels, dtype))


def coloured(pixels, colours=COLOURS):
    return Image.fromarray(np.asarray(colours, np.uint8)[pixels])


def paletted(pixels, colours=COLOURS):
    (image := grey(pixels)).putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


def save(name, image, **options):
    (path := Path("data", name)).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def pairs(*images, suffix="png", **options):
    """Write photos/0.jpg and masks/0.png, and so on."""
    for number, image in enumerate(images):
        picture(f"photos/{number}.jpg", SIZE)
        save(f"masks/{number}.{suffix}", image, **options)


class Masked(Indexed):
    def __init__(self, work, kind="images", **settings):
        usual = {"path": "data/photos", "masks": "data/masks"} if kind == "images" else {}
        super().__init__(work, kind, **{"val_fraction": 0, **usual, **settings})
        self.why_unusable = self.summary["no_segmenter"]
        self.names = self.layout.get("mask_classes")
        root = Path({**usual, **settings}.get("path", "data"))
        self.by_file = {
            item.get("file", item["id"]): masks.read(root, item)
            for item in self.items
            if "mask" in item
        }
        self.masks = list(self.by_file.values())

    def are(self, *wanted):
        return len(wanted) == len(self.masks) and all(map(np.array_equal, self.masks, wanted))
