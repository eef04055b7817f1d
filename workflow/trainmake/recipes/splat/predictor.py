"""`trainmake predict` for a decoder: pictures from given codes, or from random ones."""

from pathlib import Path

import numpy as np

from trainmake.data import sheets
from trainmake.recipes.predicting import Predictor, from_planes

_BATCH = 64


class SplatPredictor(Predictor):
    def predict(self) -> None:
        if self.request.inputs:
            super().predict()
            return
        ((name, shape),) = self.about["input_shapes"].items()
        random = np.random.default_rng(self.request.seed)
        codes = random.standard_normal((max(self.request.samples, 1), *shape), np.float32)
        parts = (codes[start : start + _BATCH] for start in range(0, len(codes), _BATCH))
        pictures = np.concatenate([from_planes(self.run({name: part})) for part in parts])
        sheets.save(path := Path(f"{self.destination('samples')}.png"), sheets.grid(pictures, 8))
        print(path)
