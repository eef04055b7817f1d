"""`trainmake predict` for a locator: each sample's peak in metres, and the maps."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from trainmake.answers import Answer, Located
from trainmake.datasets.dloc import reader
from trainmake.tables.rows import NamedArrays
from trainmake.tasks.predictor import Predictor, Row


class MapPredictor(Predictor):
    def suffixes(self) -> frozenset[str]:
        return super().suffixes() | {".mat"}

    def rows(self, path: Path) -> Iterator[Row]:
        if path.suffix.lower() != ".mat":
            return super().rows(path)
        return (Row({self.names[0]: row}) for row in reader.features(path, self.request.threads))

    def understood(self, outputs: NamedArrays, row: Row) -> Located:
        location, (left, top) = outputs["location"], self.about.get("origin") or (0, 0)
        peak = np.unravel_index(location.argmax(), location.shape)[1:]
        y, x = np.array(peak) * self.about["metres_per_pixel"]
        return Located(outputs=outputs, x=float(left + x), y=float(top + y))

    def show(self, path: Path, answers: Sequence[Answer], stem: Path) -> None:
        frame = "the dataset's origin" if self.about.get("origin") else "the map's first cell"
        for number, place in enumerate(cast(Sequence[Located], answers)):
            words = [f"x {place.x:.2f} m", f"y {place.y:.2f} m", f"from {frame}"]
            self.tell(path, number if len(answers) > 1 else None, place, words)
        super().show(path, answers, stem)
