"""The one path from a user's file to an export's answer, for `load`, `predict`, `evaluate` and `diff`.

A predictor works from the metadata inside the export, so it needs neither the work folder nor the
recipe's network. It prints and writes nothing. Each task chooses its own subclass.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trainmake.answers import Answer
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Picture
from trainmake.errors import UserError, first_line
from trainmake.export import pictures
from trainmake.export.loading import Exported
from trainmake.tables.rows import Array, NamedArrays

ARRAY_SUFFIXES = frozenset({".npy", ".npz"})


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """The user's choices that change an answer. Only some tasks have a use for each."""

    threshold: float | None = None
    state: Sequence[float] | None = None


class Example(NamedTuple):
    """One input, ready for the export."""

    inputs: NamedArrays
    """Without the batch axis."""
    size: tuple[int, int] | None = None
    """The width and height of the photo that the inputs were made from, if there is one."""
    uncut: Picture | None = None
    """In place of inputs, a photo that is to be cut into tiles."""


class RuntimeFailure(UserError):
    """The runtime could not answer one input. It may still answer others."""

    def __init__(self, origin: object, cause: Exception) -> None:
        self.reason = f"the runtime failed on it ({first_line(cause) or type(cause).__name__})"
        super().__init__(f"{origin}: {self.reason}.")


class Predictor:
    """Runs an export on photos or arrays."""

    options: ClassVar[tuple[str, ...]] = ()
    """The fields of `PredictOptions` that the predictor obeys."""

    def __init__(
        self, exported: Exported, to_answer: Callable[[NamedArrays], Answer] | None = None
    ) -> None:
        """`to_answer` reads one row's outputs. By default the answer has only the outputs themselves."""
        self.exported = exported
        self.about = exported.about
        self.names: list[str] = list(self.about["input_shapes"])
        self.preprocessing: dict[str, Any] = self.about["preprocessing"]
        self.background: str = self.preprocessing.get("background", "white")
        self.levels: list[float] = self.preprocessing.get("levels", [])
        """The values that become black and white in a picture of more than 8 bits, if the export has any."""
        self.takes_bytes = self.preprocessing["kind"] in pictures.BYTE_KINDS
        self._to_answer = to_answer

    # From users' files to examples

    @property
    def takes_pictures(self) -> bool:
        return self.preprocessing["kind"] in pictures.KINDS

    @property
    def least_side(self) -> int | None:
        """The least side at which to decode a JPEG, or None for its full size."""
        return pictures.least_side(self.about)

    def suffixes(self) -> frozenset[str]:
        """Return the suffixes of the files to take from an input folder."""
        return frozenset(imagefile.SUFFIXES) if self.takes_pictures else ARRAY_SUFFIXES

    def from_file(self, path: Path) -> Iterator[Example]:
        if self.takes_pictures and path.suffix.lower() not in ARRAY_SUFFIXES:
            return iter([self.from_picture(self.decode(path))])
        try:
            return self.from_arrays(np.load(path, mmap_mode="r"), path)
        except (ValueError, EOFError):
            raise self._no_arrays(path) from None

    def decode(self, path: Path) -> Picture:
        return imagefile.read(
            path.read_bytes(), self.least_side, self.background, levels=self.levels
        )

    def from_picture(self, picture: Picture) -> Example:
        size = (picture.width, picture.height)
        if max(size) > self.about.get("tile", math.inf):
            return Example({}, size, picture)
        return Example({self.names[0]: pictures.picture_input(picture, self.about)}, size)

    def from_arrays(self, given: Array | Mapping[str, Array], origin: object) -> Iterator[Example]:
        """Return the rows of the only input, or of each input by its name. A batch axis is optional."""
        named = {self.names[0]: given} if isinstance(given, np.ndarray) else given
        if not all(name in named for name in self.names):
            raise self._no_arrays(origin)
        arrays = []
        for name, shape in self.about["input_shapes"].items():
            array = np.asarray(named[name])
            if array.dtype.kind not in "biuf":
                raise UserError(f"{origin}: {name} needs numbers, and has {array.dtype}.")
            if not array.size:
                raise UserError(f"{origin}: {name} is empty, with the shape {array.shape}.")
            arrays.append(array[None] if array.ndim <= len(shape) else array)
        if len(set(map(len, arrays))) > 1:
            raise UserError(f"{origin}: each array needs the same number of rows.")
        rows = zip(*arrays, strict=True)
        return (Example(dict(zip(self.names, row, strict=True))) for row in rows)

    def _no_arrays(self, origin: object) -> UserError:
        return UserError(
            f"{origin}: this model takes arrays ({', '.join(self.names)}) from a .npy or .npz file. "
            + self.preprocessing.get("protocol", "")
        )

    # From examples to answers

    def answer(self, example: Example, origin: object) -> Answer:
        """Return the export's answer. `origin` names the example in errors."""
        found = self.run(self.to_batch(example.inputs, origin), origin)
        return self.postprocess({name: values[0] for name, values in found.items()}, example)

    def to_batch(self, inputs: NamedArrays, origin: object) -> NamedArrays:
        """Check one row against the file's shapes, and return it as the runtime takes it."""
        for name, shape in self.about["input_shapes"].items():
            sides = zip(inputs[name].shape, shape, strict=False)
            if inputs[name].ndim != len(shape) or any(
                wanted not in (side, None) for side, wanted in sides
            ):
                raise UserError(
                    f"{origin}: the model's {name} has shape {tuple(shape)}, and this one {inputs[name].shape}."
                )
            if self.takes_bytes and not np.array_equal(inputs[name], inputs[name].astype(np.uint8)):
                raise UserError(f"{origin}: the model's {name} needs whole numbers from 0 to 255.")
        dtype = np.uint8 if self.takes_bytes else np.float32
        return {name: np.ascontiguousarray(values[None], dtype) for name, values in inputs.items()}

    def run(self, batch: NamedArrays, origin: object) -> NamedArrays:
        try:
            prompts = self.exported.prompts
            return self.exported.run(batch | prompts(origin, batch) if prompts else batch)
        except Exception as fault:  # each runtime raises its own exception types
            raise RuntimeFailure(origin, fault) from None

    def postprocess(self, outputs: NamedArrays, example: Example) -> Answer:
        """Return the answer that one row's outputs give."""
        return self._to_answer(outputs) if self._to_answer else Answer(outputs=outputs)

    def for_scoring(self, answer: Answer, example: Example) -> NamedArrays:
        """Return an answer as a batch of one row, in the form that its task scores."""
        return {name: np.asarray(values)[None] for name, values in answer.outputs.items()}
