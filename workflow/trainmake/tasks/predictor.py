"""How `trainmake predict` turns users' files into an export's inputs, and shows its outputs.

A predictor works from the metadata inside the export, so it needs neither the work folder nor the
recipe's network. Each task chooses its own subclass.
"""

from collections import Counter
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
from trainmake.export.loading import Exported
from trainmake.tables.rows import Array, NamedArrays, concatenated
from trainmake.userfiles import listing

_PICTURE_KINDS = ("image", "photo")
_ARRAY_SUFFIXES = frozenset({".npy", ".npz"})


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked of `trainmake predict`."""

    inputs: Sequence[Path]
    out: Path
    samples: int
    seed: int
    state: Sequence[float] | None
    threads: int
    threshold: float | None = None
    coco: Path | None = None


def to_planes(pixels: Array) -> Array:
    """Convert (H,W,3) uint8 pixels to (3,H,W) float32 in [0,1]."""
    return pixels.transpose(2, 0, 1) / np.float32(255)


def least_side(about: dict[str, Any]) -> int | None:
    """Return the least side at which to decode a JPEG for the export, or None for its full size."""
    how = about["preprocessing"]
    return imagefile.least_side(imagefile.Preprocessing.of(how)) if how["kind"] == "image" else None


def picture_input(picture: Picture, about: dict[str, Any]) -> Array:
    """Convert a picture to one input row for the export whose metadata is `about`."""
    if (how := about["preprocessing"])["kind"] == "photo":
        return area.within(
            picture.pixels, about.get("longest_side"), keep_shape=how.get("fit") == "pad"
        )
    return np.ascontiguousarray(
        to_planes(imagefile.square(picture, imagefile.Preprocessing.of(how))[0])
    )


def from_planes(images: Array) -> Array:
    """Convert (B,3,H,W) images in [0,1] to (B,H,W,3) uint8."""
    return np.rint(images.clip(0, 1) * 255).astype(np.uint8).transpose(0, 2, 3, 1)


class Predictor:
    """The default predictor: runs an export on photos or arrays, and saves its outputs."""

    def __init__(self, exported: Exported, request: Request) -> None:
        self.exported = exported
        self.about = about = exported.about
        self.request = request
        self.names: list[str] = list(about["input_shapes"])
        self.preprocessing: dict[str, Any] = about["preprocessing"]

    def predict(self) -> None:
        if not self.request.inputs:
            raise UserError("give one or more INPUT files or folders to run it on.")
        self.predict_each(self.files())

    def predict_each(self, paths: Iterable[Path]) -> None:
        taken, uses = set[str](), Counter[str]()
        for path in paths:
            name = path.stem
            while name in taken:
                uses[path.stem] += 1
                name = f"{path.stem}-{uses[path.stem]}"
            try:
                self.predict_one(path, self.destination(name))
            except Undecodable as fault:
                console.warn(f"{path} is skipped: {fault}")
                continue
            taken.add(name)
        if not taken:
            raise UserError("none of the inputs could be read.")

    def predict_one(self, path: Path, stem: Path) -> None:
        """Run the export on one file, and show the result. Saved files' names start with `stem`."""
        outputs = [self.exported.run(self._checked(row, path)) for row in self.rows(path)]
        self.show(path, concatenated(outputs), stem)

    def destination(self, name: str) -> Path:
        return self.request.out / f"{self.exported.path.stem}-{name}"

    def suffixes(self) -> frozenset[str]:
        """Return the suffixes of the files to take from an input folder."""
        if self.preprocessing["kind"] in _PICTURE_KINDS:
            return frozenset(imagefile.SUFFIXES)
        return _ARRAY_SUFFIXES

    def files(self) -> Iterator[Path]:
        wanted = self.suffixes()
        for given in self.request.inputs:
            path = listing.require(str(given), "INPUT")
            found = (path / name for name, size, *_ in listing.scan(path).files if size >= 0)
            yield from (file for file in found if file == path or file.suffix.lower() in wanted)

    def rows(self, path: Path) -> Iterator[NamedArrays]:
        """Yield the inputs in a file, one row at a time and without the batch axis."""
        how = self.preprocessing
        if how["kind"] not in _PICTURE_KINDS or path.suffix.lower() in _ARRAY_SUFFIXES:
            yield from self._arrays(path)
            return
        picture = imagefile.read(
            path.read_bytes(), at_least=least_side(self.about), background=how["background"]
        )
        yield {self.names[0]: picture_input(picture, self.about)}

    def _arrays(self, path: Path) -> Iterator[NamedArrays]:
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

    def _checked(self, row: NamedArrays, path: Path) -> NamedArrays:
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

    def print_rows(
        self, path: Path, outputs: NamedArrays, words: Callable[[NamedArrays], list[str]]
    ) -> None:
        """Print one tab-separated line for each of a file's rows: its name, then the fields from `words`."""
        count = len(outputs[self.about["output"]])
        for row in range(count):
            said = words({name: values[row] for name, values in outputs.items()})
            name = f"{path}:{row}" if count > 1 else str(path)
            print(*map(console.printable, [name, *said]), sep="\t")

    def show(self, path: Path, outputs: NamedArrays, stem: Path) -> None:
        first, *others = outputs.values()
        if self.about["output"] in ("frame", "rendered_image") and not others:
            pictures, saved = from_planes(first), Path(f"{stem}.png")
            sheets.save(saved, pictures[0] if len(pictures) == 1 else sheets.grid(pictures, 8))
        else:
            saved = Path(f"{stem}.npz" if others else f"{stem}.npy")
            with files.replacing(saved) as partial, partial.open("wb") as file:
                np.savez(file, **outputs) if others else np.save(file, first)  # type: ignore[arg-type]
        print(console.printable(f"{path} -> {saved}"))


class WordsPredictor(Predictor):
    """A predictor that prints each answer and saves nothing."""

    def __init__(
        self, exported: Exported, request: Request, words: Callable[[NamedArrays], list[str]]
    ) -> None:
        super().__init__(exported, request)
        self._words = words

    def show(self, path: Path, outputs: NamedArrays, stem: Path) -> None:
        self.print_rows(path, outputs, self._words)
