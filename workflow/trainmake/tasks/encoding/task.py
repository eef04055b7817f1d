"""`trainmake predict` for a vision encoder: the features of each page."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from trainmake.decoders import imagefile
from trainmake.export.loading import Exported
from trainmake.tables.rows import NamedArrays
from trainmake.tasks.base import Task
from trainmake.tasks.predictor import Predictor, Request, to_planes


class PagePredictor(Predictor):
    def suffixes(self) -> frozenset[str]:
        return frozenset(imagefile.SUFFIXES)

    def rows(self, path: Path) -> Iterator[NamedArrays]:
        how, page = self.preprocessing, Image.fromarray(imagefile.read(path.read_bytes()).pixels)
        resized = np.asarray(page.resize((how["width"], how["height"]), Image.Resampling.BICUBIC))
        mean, deviation = (np.reshape(how[key], (3, 1, 1)) for key in ("mean", "deviation"))
        yield {self.names[0]: (to_planes(resized) - mean) / deviation}


class Encoding(Task):
    def predictor(self, exported: Exported, request: Request) -> Predictor:
        return PagePredictor(exported, request)
