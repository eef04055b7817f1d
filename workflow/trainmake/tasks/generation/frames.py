"""`trainmake predict` for a frame generator: hint images with `--state`, or hints and states in a `.npz`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from trainmake.decoders import imagefile
from trainmake.errors import UserError
from trainmake.export.pictures import to_planes
from trainmake.tasks.predictor import Predictor, Row


class FramePredictor(Predictor):
    options = ("state",)

    def suffixes(self) -> frozenset[str]:
        return frozenset(imagefile.SUFFIXES)

    def rows(self, path: Path) -> Iterator[Row]:
        if path.suffix.lower() == ".npz":
            return super().rows(path)
        if self.request.state is None:
            count = self.about["input_shapes"]["state"][0]
            raise UserError(f"this model needs --state with {count} numbers.")
        hint = to_planes(imagefile.read(path.read_bytes()).pixels)
        return iter([Row({"hint": hint, "state": np.array(self.request.state)})])
