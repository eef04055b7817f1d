"""`trainmake predict` for a locator: each sample's peak in metres, and the maps."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trainmake.datasets.dloc import reader
from trainmake.tables.rows import NamedArrays
from trainmake.tasks.predictor import Predictor


class MapPredictor(Predictor):
    def suffixes(self) -> frozenset[str]:
        return super().suffixes() | {".mat"}

    def rows(self, path: Path) -> Iterator[NamedArrays]:
        if path.suffix.lower() != ".mat":
            return super().rows(path)
        return ({self.names[0]: row} for row in reader.features(path, self.request.threads))

    def show(self, path: Path, outputs: NamedArrays, stem: Path) -> None:
        self.print_rows(path, outputs, self._position)
        super().show(path, outputs, stem)

    def _position(self, outputs: NamedArrays) -> list[str]:
        location, origin = outputs["location"], self.about.get("origin")
        left, top = origin or (0, 0)
        peak = np.unravel_index(location.argmax(), location.shape)[1:]
        y, x = np.array(peak) * self.about["metres_per_pixel"]
        frame = "from the dataset's origin" if origin else "from the map's first cell"
        return [f"x {left + x:.2f} m", f"y {top + y:.2f} m", frame]
