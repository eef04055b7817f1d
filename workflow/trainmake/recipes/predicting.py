"""How `trainmake predict` turns users' files into an export's inputs, and shows its outputs.

It works from the metadata inside the file, so it needs neither the work folder nor the recipe's
network. A recipe's settings name the subclass that suits its exports.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.artifact import files
from trainmake.decoders import area, imagefile
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.tables.rows import Array
from trainmake.userfiles import listing

Inputs = dict[str, Array]
_PICTURE_KINDS = ("image", "photo")
_ARRAY_SUFFIXES = frozenset({".npy", ".npz"})


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked of `trainmake predict`."""

    model: Path
    inputs: Sequence[Path]
    out: Path
    samples: int
    seed: int
    state: Sequence[float] | None
    threads: int


def to_planes(pixels: Array) -> Array:
    """(H,W,3) uint8 to (3,H,W) float32 in [0,1]."""
    return pixels.transpose(2, 0, 1) / np.float32(255)


def picture_input(picture: Picture, about: dict[str, Any]) -> Array:
    """One row for the export that has that metadata."""
    if (how := about["preprocessing"])["kind"] == "photo":
        return area.within(picture.pixels, about.get("longest_side"))
    return np.ascontiguousarray(
        to_planes(imagefile.square(picture, imagefile.Preprocessing.of(how))[0])
    )


def from_planes(images: Array) -> Array:
    """(B,3,H,W) in [0,1] to (B,H,W,3) uint8."""
    return np.rint(images.clip(0, 1) * 255).astype(np.uint8).transpose(0, 2, 3, 1)


class Predictor:
    """By default an export takes a photo or arrays, and its outputs are saved."""

    def __init__(
        self, run: Callable[[Inputs], Array], about: dict[str, Any], request: Request
    ) -> None:
        self.run = run
        self.about = about
        self.request = request
        self.names: list[str] = list(about["input_shapes"])
        self.preprocessing: dict[str, Any] = about["preprocessing"]

    def predict(self) -> None:
        if not self.request.inputs:
            raise UserError("give one or more INPUT files or folders to run it on.")
        self.predict_each(self.files())

    def predict_each(self, paths: Iterable[Path]) -> None:
        taken: set[str] = set()
        for path in paths:
            try:
                outputs = [self.run(self._checked(row, path)) for row in self.rows(path)]
            except Undecodable as fault:
                console.warn(f"{path} is skipped: {fault}")
                continue
            names = (path.stem, *(f"{path.stem}-{number + 1}" for number in range(len(taken))))
            taken.add(name := next(name for name in names if name not in taken))
            self.show(path, np.concatenate(outputs), self.destination(name))
        if not taken:
            raise UserError("none of the inputs could be read.")

    def destination(self, name: str) -> Path:
        """Where to save the result of that name."""
        return self.request.out / f"{self.request.model.stem}-{name}"

    def suffixes(self) -> frozenset[str]:
        """The endings of the files to take from a folder."""
        if self.preprocessing["kind"] in _PICTURE_KINDS:
            return frozenset(imagefile.SUFFIXES)
        return _ARRAY_SUFFIXES

    def files(self) -> Iterator[Path]:
        wanted = self.suffixes()
        for given in self.request.inputs:
            path = listing.require(str(given), "INPUT")
            found = (path / name for name, size, *_ in listing.scan(path).files if size >= 0)
            yield from (file for file in found if file == path or file.suffix.lower() in wanted)

    def rows(self, path: Path) -> Iterator[Inputs]:
        """The inputs in a file, one row at a time and without the batch axis."""
        how = self.preprocessing
        if how["kind"] not in _PICTURE_KINDS or path.suffix.lower() in _ARRAY_SUFFIXES:
            yield from self._arrays(path)
            return
        at_least = (
            imagefile.least_side(imagefile.Preprocessing.of(how))
            if how["kind"] == "image"
            else None
        )
        picture = imagefile.read(path.read_bytes(), at_least=at_least, background=how["background"])
        yield {self.names[0]: picture_input(picture, self.about)}

    def _arrays(self, path: Path) -> Iterator[Inputs]:
        try:
            loaded = np.load(path, mmap_mode="r")
            arrays = [loaded] if isinstance(loaded, np.ndarray) else [loaded[n] for n in self.names]
        except (ValueError, KeyError, EOFError):
            arrays = []
        if len(arrays) != len(self.names):
            raise UserError(
                f"{path}: this model takes arrays ({', '.join(self.names)}) from a .npy or .npz file. "
                + self.preprocessing.get("protocol", "")
            )
        arrays = [
            array[None] if array.ndim == len(self.about["input_shapes"][name]) else array
            for name, array in zip(self.names, arrays, strict=True)
        ]
        yield from (dict(zip(self.names, row, strict=True)) for row in zip(*arrays, strict=True))

    def _checked(self, row: Inputs, path: Path) -> Inputs:
        for name, shape in self.about["input_shapes"].items():
            sides = zip(row[name].shape, shape, strict=False)
            if row[name].ndim != len(shape) or any(
                wanted not in (side, None) for side, wanted in sides
            ):
                raise UserError(
                    f"{path}: the model's {name} has shape {tuple(shape)}, and this one {row[name].shape}."
                )
        dtype = np.uint8 if self.preprocessing["kind"] == "photo" else np.float32
        return {name: np.ascontiguousarray(values[None], dtype) for name, values in row.items()}

    def labels(self, path: Path, outputs: Array) -> list[str]:
        """What to call each of a file's rows."""
        name = console.printable(str(path))
        return [name] if len(outputs) == 1 else [f"{name}:{row}" for row in range(len(outputs))]

    def show(self, path: Path, outputs: Array, stem: Path) -> None:
        if self.about["output"] in ("frame", "rendered_image"):
            pictures, saved = from_planes(outputs), Path(f"{stem}.png")
            sheets.save(saved, pictures[0] if len(pictures) == 1 else sheets.grid(pictures, 8))
        else:
            with (
                files.replacing(saved := Path(f"{stem}.npy")) as partial,
                partial.open("wb") as file,
            ):
                np.save(file, outputs)
        print(console.printable(f"{path} -> {saved}"))
