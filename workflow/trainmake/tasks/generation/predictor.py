"""A frame generator's inputs: hint images with a `state`, or hints and states in a `.npz`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from trainmake.answers import Answer
from trainmake.decoders import imagefile
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.export.pictures import to_planes
from trainmake.tables.rows import NamedArrays
from trainmake.tasks.predictor import Example, Predictor


class FramePredictor(Predictor):
    options = ("state",)

    def __init__(
        self,
        exported: Exported,
        to_answer: Callable[[NamedArrays], Answer],
        state: Sequence[float] | None,
    ) -> None:
        super().__init__(exported, to_answer)
        self._state = state

    def suffixes(self) -> frozenset[str]:
        return frozenset(imagefile.SUFFIXES)

    def from_file(self, path: Path) -> Iterator[Example]:
        if path.suffix.lower() == ".npz":
            return super().from_file(path)
        if self._state is None:
            count = self.about["input_shapes"]["state"][0]
            raise UserError(f"this model needs --state with {count} numbers.")
        hint = to_planes(imagefile.read(path.read_bytes()).pixels)
        return iter([Example({"hint": hint, "state": np.array(self._state)})])
