"""A locator's inputs, which may be in MATLAB files."""

from collections.abc import Iterator
from pathlib import Path

from trainmake.datasets.dloc import reader
from trainmake.tasks.predictor import Example, Predictor


class MapPredictor(Predictor):
    def suffixes(self) -> frozenset[str]:
        return super().suffixes() | {".mat"}

    def from_file(self, path: Path) -> Iterator[Example]:
        if path.suffix.lower() != ".mat":
            return super().from_file(path)
        rows = reader.features(path, self.exported.threads)
        return (Example({self.names[0]: row}) for row in rows)
