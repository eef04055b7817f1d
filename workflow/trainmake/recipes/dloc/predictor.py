"""`trainmake predict` for a locator: each sample's peak in metres, and the maps."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trainmake.datasets.dloc import reader
from trainmake.recipes.predicting import Inputs, Predictor
from trainmake.tables.rows import Array


class MapPredictor(Predictor):
    def suffixes(self) -> frozenset[str]:
        return super().suffixes() | {".mat"}

    def rows(self, path: Path) -> Iterator[Inputs]:
        if path.suffix.lower() != ".mat":
            return super().rows(path)
        return ({self.names[0]: row} for row in reader.features(path, self.request.threads))

    def show(self, path: Path, outputs: Array, stem: Path) -> None:
        origin = self.about.get("origin")
        left, top = origin or (0, 0)
        frame = "from the dataset's origin" if origin else "from the map's first cell"
        for label, location in zip(self.labels(path, outputs), outputs, strict=True):
            peak = np.unravel_index(location.argmax(), location.shape)[1:]
            y, x = np.array(peak) * self.about["metres_per_pixel"]
            print(label, f"x {left + x:.2f} m", f"y {top + y:.2f} m", frame, sep="\t")
        super().show(path, outputs, stem)
