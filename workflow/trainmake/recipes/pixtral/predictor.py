"""`trainmake predict` for a vision encoder: the features of each page."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from trainmake.decoders import imagefile
from trainmake.recipes.predicting import Inputs, Predictor, to_planes


class PagePredictor(Predictor):
    def suffixes(self) -> frozenset[str]:
        return frozenset(imagefile.SUFFIXES)

    def rows(self, path: Path) -> Iterator[Inputs]:
        how, page = self.preprocessing, Image.fromarray(imagefile.read(path.read_bytes()).pixels)
        resized = np.asarray(page.resize((how["width"], how["height"]), Image.Resampling.BICUBIC))
        mean, deviation = (np.reshape(how[key], (3, 1, 1)) for key in ("mean", "deviation"))
        yield {self.names[0]: (to_planes(resized) - mean) / deviation}
