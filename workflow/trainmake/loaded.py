"""`trainmake.load`: an exported file as a Python callable."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image

from trainmake.answers import Answer, Tracked
from trainmake.compute.threads import available
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Undecodable
from trainmake.errors import UserError
from trainmake.export import loading
from trainmake.tables.rows import Array
from trainmake.tasks.detection.predictor import BoxPredictor
from trainmake.tasks.detection.tracking import USUAL_RATE, Tracker
from trainmake.tasks.predictor import Example, PredictOptions
from trainmake.tasks.registry import task_of
from trainmake.userfiles import listing

Input = str | os.PathLike[str] | Image.Image | Array | Mapping[str, Array]


def load(
    file: str | os.PathLike[str], *, threshold: float | None = None, threads: int | None = None
) -> "LoadedModel":
    """Open an export in its runtime. `threshold` replaces a detector's own score threshold."""
    if threads is not None and threads < 1:
        raise UserError(f"`threads` needs a number from 1, and is {threads}.")
    exported = loading.load(Path(file), threads or available())
    return LoadedModel(exported, PredictOptions(threshold=threshold))


class LoadedModel:
    """Gives an `Answer` for an input, or a list of answers for a list of inputs."""

    def __init__(self, exported: loading.Exported, options: PredictOptions) -> None:
        self.path = exported.path
        self.metadata: dict[str, Any] = exported.about
        self._predictor = task_of(exported.about).predictor(exported, options)
        if options.threshold is not None and "threshold" not in self._predictor.options:
            raise UserError(f"`threshold` is only for a detector, and {self.path} is not one.")

    def __repr__(self) -> str:
        return f"trainmake.load({str(self.path)!r})"

    @overload
    def __call__(self, given: Input) -> Answer: ...
    @overload
    def __call__(self, given: list[Any] | tuple[Any, ...]) -> list[Answer]: ...
    def __call__(self, given: Input | list[Any] | tuple[Any, ...]) -> Answer | list[Answer]:
        if isinstance(given, list | tuple):
            return list(map(self._answer, given))
        return self._answer(given)

    def tracker(
        self, line: Sequence[float] | None = None, *, frame_rate: float = USUAL_RATE
    ) -> Callable[[Input], Tracked]:
        """Return a function that takes one camera's frames in turn, follows their objects, and counts them across `line`."""
        if not isinstance(self._predictor, BoxPredictor):
            raise UserError(f"only a detector can track, and {self.path} is not one.")
        tracker = Tracker(self._predictor, frame_rate, [] if line is None else [line])
        return lambda frame: tracker.answer(*self._example(frame))

    def _answer(self, given: Input) -> Answer:
        return self._predictor.answer(*self._example(given))

    def _example(self, given: Input) -> tuple[Example, str]:
        """Return the input's one row, and its name for messages."""
        name = str(given) if isinstance(given, str | os.PathLike) else "the input"
        try:
            rows = self._examples(given, name)
        except Undecodable as fault:
            raise UserError(f"{name} cannot be read: {fault}.") from None
        if len(rows) != 1:
            raise UserError(f"{name} has {len(rows)} rows. Give them as a list, one in each item.")
        return rows[0], name

    def _examples(self, given: object, name: str) -> list[Example]:
        predictor = self._predictor
        if isinstance(given, str | os.PathLike):
            path = listing.require(os.fspath(given), "the input")
            if path.is_dir():
                raise UserError(f"{path} is a folder. Give a list of its files.")
            return list(predictor.from_file(path))
        if isinstance(given, np.ndarray) and predictor.takes_pictures and _is_picture(given):
            given = Image.fromarray(given)
        if isinstance(given, Image.Image) and predictor.takes_pictures:
            if not min(given.size):
                raise UserError(f"{name} is empty, with the size {given.size}.")
            return [
                predictor.from_picture(
                    imagefile.of_image(given, predictor.background, predictor.levels)
                )
            ]
        if isinstance(given, np.ndarray | Mapping):
            return list(predictor.from_arrays(given, name))
        pictures = "a PIL image, " * predictor.takes_pictures
        raise UserError(
            f"{self.path} takes a path, {pictures}an array or a dictionary of arrays, and not {type(given).__name__}."
        )


def _is_picture(array: Array) -> bool:
    return (
        array.dtype == np.uint8
        and array.ndim > 1
        and array.shape[2:] in ((), (3,), (4,))
        and array.size > 0
    )
