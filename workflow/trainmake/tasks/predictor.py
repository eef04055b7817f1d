"""How `trainmake predict` and `trainmake.load` turn users' files into an export's inputs, and use its outputs.

A predictor works from the metadata inside the export, so it needs neither the work folder nor the
recipe's network. Each task chooses its own subclass.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from trainmake import console
from trainmake.answers import Answer, Drawn
from trainmake.artifact import files
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.export import pictures
from trainmake.export.loading import Exported
from trainmake.tables import spreadsheet
from trainmake.tables.rows import Array, NamedArrays
from trainmake.userfiles import listing

_ARRAY_SUFFIXES = frozenset({".npy", ".npz"})
OPTIONS = ("state", "threshold", "coco")
"""The parts of a request that only some tasks have a use for."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked of `trainmake predict`."""

    threads: int
    inputs: Sequence[Path] = ()
    out: Path = Path()
    samples: int = 1
    seed: int = 0
    state: Sequence[float] | None = None
    threshold: float | None = None
    coco: Path | None = None


class Row(NamedTuple):
    inputs: NamedArrays
    """Without the batch axis."""
    size: tuple[int, int] | None = None
    """The width and height of the photo that the inputs were made from, if there is one."""
    uncut: Picture | None = None
    """In place of inputs, a photo that is to be cut into tiles."""


@dataclass
class Outcome:
    """What a prediction gave, as `--json` prints it."""

    results: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    written: list[str] = field(default_factory=list)


class Predictor:
    """The default predictor: runs an export on photos or arrays, and saves its outputs."""

    options: ClassVar[tuple[str, ...]] = ()
    """Those of the request's `OPTIONS` that it reads."""

    def __init__(self, exported: Exported, request: Request) -> None:
        self.exported = exported
        self.about = about = exported.about
        self.request = request
        self.names: list[str] = list(about["input_shapes"])
        self.preprocessing: dict[str, Any] = about["preprocessing"]
        self.background: str = self.preprocessing.get("background", "white")
        self.takes_bytes = self.preprocessing["kind"] in pictures.BYTE_KINDS
        self.outcome = Outcome()

    # From users' files to inputs

    @property
    def takes_pictures(self) -> bool:
        return self.preprocessing["kind"] in pictures.KINDS

    def suffixes(self) -> frozenset[str]:
        """Return the suffixes of the files to take from an input folder."""
        return frozenset(imagefile.SUFFIXES) if self.takes_pictures else _ARRAY_SUFFIXES

    def files(self) -> Iterator[Path]:
        wanted = self.suffixes()
        for given in self.request.inputs:
            path = listing.require(str(given), "INPUT")
            found = (path / name for name, size, *_ in listing.scan(path).files if size >= 0)
            yield from (file for file in found if file == path or file.suffix.lower() in wanted)

    def rows(self, path: Path) -> Iterator[Row]:
        if self.takes_pictures and path.suffix.lower() not in _ARRAY_SUFFIXES:
            return iter([self.picture_row(self.picture(path))])
        try:
            return self.array_rows(np.load(path, mmap_mode="r"), path)
        except (ValueError, EOFError):
            raise self._no_arrays(path) from None

    def picture(self, path: Path) -> Picture:
        return imagefile.read(path.read_bytes(), pictures.least_side(self.about), self.background)

    def picture_row(self, picture: Picture) -> Row:
        inputs = {self.names[0]: pictures.picture_input(picture, self.about)}
        return Row(inputs, (picture.width, picture.height))

    def array_rows(self, given: Array | Mapping[str, Array], origin: object) -> Iterator[Row]:
        """Return the rows of the only input, or of each input by its name. A batch axis is optional."""
        named = {self.names[0]: given} if isinstance(given, np.ndarray) else given
        if not all(name in named for name in self.names):
            raise self._no_arrays(origin)
        arrays = [
            array[None] if array.ndim <= len(self.about["input_shapes"][name]) else array
            for name in self.names
            for array in [np.asarray(named[name])]
        ]
        if len(set(map(len, arrays))) > 1 or not len(arrays[0]):
            raise UserError(
                f"{origin}: each array needs the same number of rows, and at least one."
            )
        return (Row(dict(zip(self.names, row, strict=True))) for row in zip(*arrays, strict=True))

    def _no_arrays(self, origin: object) -> UserError:
        return UserError(
            f"{origin}: this model takes arrays ({', '.join(self.names)}) from a .npy or .npz file. "
            + self.preprocessing.get("protocol", "")
        )

    # From inputs to answers

    def answer(self, row: Row, origin: object) -> Answer:
        found = self.exported.run(self.batched(row.inputs, origin))
        return self.understood({name: values[0] for name, values in found.items()}, row)

    def understood(self, outputs: NamedArrays, row: Row) -> Answer:
        """Return the answer that one row's outputs give."""
        if [*outputs] in (["frame"], ["rendered_image"]):
            (image,) = outputs.values()
            return Drawn(outputs=outputs, picture=pictures.from_planes(image[None])[0])
        return Answer(outputs=outputs)

    def batched(self, inputs: NamedArrays, origin: object) -> NamedArrays:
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

    # The command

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
                self.skip(path, fault)
                continue
            taken.add(name)
        if not taken:
            raise UserError("none of the inputs could be read.")

    def predict_one(self, path: Path, stem: Path) -> None:
        """Run the export on one file, and show the result. Saved files' names start with `stem`."""
        self.show(path, [self.answer(row, path) for row in self.rows(path)], stem)

    def skip(self, what: object, reason: object) -> None:
        console.warn(f"{what} is skipped: {reason}")
        self.outcome.skipped.append({"file": str(what), "reason": str(reason)})

    def destination(self, name: str) -> Path:
        return self.request.out / f"{self.exported.path.stem}-{name}"

    def tell(self, path: Path, row: int | None, answer: Answer, words: Sequence[str]) -> None:
        """Print one tab-separated line, and keep the answer. `row` is its place in a file of several."""
        name = str(path) if row is None else f"{path}:{row}"
        print(*map(console.printable, [name, *words]), sep="\t")
        self.outcome.results.append({"file": str(path), "row": row, **answer.as_json()})

    def show(self, path: Path, answers: Sequence[Answer], stem: Path) -> None:
        if drawn := [each.picture for each in answers if isinstance(each, Drawn)]:
            saved = Path(f"{stem}.png")
            sheets.save(saved, drawn[0] if len(drawn) == 1 else sheets.grid(np.stack(drawn), 8))
        else:
            names = list(answers[0].outputs)
            outputs = {name: np.stack([each.outputs[name] for each in answers]) for name in names}
            saved = Path(f"{stem}.npz" if names[1:] else f"{stem}.npy")
            with files.replacing(saved) as partial, partial.open("wb") as file:
                np.savez(file, **outputs) if names[1:] else np.save(file, outputs[names[0]])  # type: ignore[arg-type]
        print(console.printable(f"{path} -> {saved}"))
        self.outcome.written.append(str(saved))


class Reading(Protocol):
    """How a task reads one row's outputs, which have no batch axis."""

    def answer(self, outputs: NamedArrays) -> Answer: ...
    def words(self, outputs: NamedArrays) -> list[str]: ...
    def cells(self, outputs: NamedArrays) -> dict[str, object]: ...


class WordsPredictor(Predictor):
    """A predictor that prints each answer, and writes them all to one table."""

    def __init__(self, exported: Exported, request: Request, reading: Reading) -> None:
        super().__init__(exported, request)
        self._reading = reading
        self._table: list[dict[str, object]] = []

    def understood(self, outputs: NamedArrays, row: Row) -> Answer:
        return self._reading.answer(outputs)

    def show(self, path: Path, answers: Sequence[Answer], stem: Path) -> None:
        for number, answer in enumerate(answers):
            row = number if len(answers) > 1 else None
            self.tell(path, row, answer, self._reading.words(answer.outputs))
            self._table.append(
                {"file": str(path), "row": row} | self._reading.cells(answer.outputs)
            )

    def predict(self) -> None:
        super().predict()
        table = self.request.out / f"{self.exported.path.name}.csv"
        try:
            spreadsheet.write_records(table, self._table)
        except OSError as fault:
            # The answers are printed, so a folder that cannot be written to is no failure.
            console.warn(f"{table} was not written: {fault.strerror}")
            return
        self.outcome.written.append(str(table))
        console.say(f"the answers are in {table} too")
