"""`trainmake predict` for a locator: each sample's peak in metres, and the maps."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from trainmake.answers import Answer, Located
from trainmake.tasks.writer import Writer


class PlaceWriter(Writer):
    def show(self, path: Path, answers: Sequence[Answer], stem: Path) -> None:
        has_origin = self.predictor.about.get("origin")
        frame = "the dataset's origin" if has_origin else "the map's first cell"
        for number, place in enumerate(cast(Sequence[Located], answers)):
            words = [f"x {place.x:.2f} m", f"y {place.y:.2f} m", f"from {frame}"]
            self.print_answer(path, number if len(answers) > 1 else None, place, words)
        super().show(path, answers, stem)
