"""What `trainmake predict` prints and saves. Each task chooses its own writer, which asks a predictor."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol

import numpy as np
from typing_extensions import TypeVar

from trainmake import console
from trainmake.answers import Answer
from trainmake.artifact import files
from trainmake.decoders.picture import Undecodable
from trainmake.errors import UserError
from trainmake.tables import spreadsheet
from trainmake.tables.rows import NamedArrays
from trainmake.tasks.predictor import PredictOptions, Predictor, RuntimeFailure
from trainmake.userfiles import listing

PredictorT = TypeVar("PredictorT", bound=Predictor, default=Predictor, covariant=True)


@dataclass(frozen=True, kw_only=True)
class PredictRequest(PredictOptions):
    """What the user asked of `trainmake predict`."""

    inputs: Sequence[Path]
    out: Path
    samples: int | None = None
    seed: int | None = None
    coco: Path | None = None
    track: bool | None = None
    line: Sequence[Sequence[float]] | None = None


@dataclass
class PredictLog:
    """What a prediction gave, as `--json` prints it."""

    results: list[dict[str, Any]] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    totals: dict[str, Any] = field(default_factory=dict)
    """Figures over all of the inputs."""

    def as_json(self) -> dict[str, Any]:
        return {
            "results": self.results,
            "skipped": self.skipped,
            "written": self.written,
            **self.totals,
        }


class Writer(Generic[PredictorT]):
    """The default writer, which saves the outputs for each input file as arrays."""

    options: ClassVar[tuple[str, ...]] = ()
    """The optional fields of the request that the writer obeys, beside those that its predictor does."""

    def __init__(self, predictor: PredictorT, request: PredictRequest) -> None:
        self.predictor = predictor
        self.request = request
        self.model_path = predictor.exported.path
        self.log = PredictLog()

    def run(self) -> None:
        if not self.request.inputs:
            raise UserError("give one or more INPUT files or folders to run it on.")
        self.write_each(self.input_files())

    def suffixes(self) -> frozenset[str]:
        """Return the suffixes of the files to take from an input folder."""
        return self.predictor.suffixes()

    def input_files(self) -> Iterator[Path]:
        wanted = self.suffixes()
        for given in self.request.inputs:
            path = listing.require(str(given), "INPUT")
            found = (path / name for name, size, *_ in listing.scan(path).files if size >= 0)
            yield from (file for file in found if file == path or file.suffix.lower() in wanted)

    def write_each(self, paths: Iterable[Path]) -> None:
        """Answer each file, and skip those that cannot be decoded or that the runtime fails on."""
        taken, uses = set[str](), Counter[str]()
        for path in paths:
            name = path.stem
            while name in taken:
                uses[path.stem] += 1
                name = f"{path.stem}-{uses[path.stem]}"
            try:
                self.write_one(path, self.destination(name))
            except (Undecodable, RuntimeFailure) as fault:
                self.skip(path, fault)
            else:
                taken.add(name)
        if not taken:
            raise self.nothing_answered()

    def write_one(self, path: Path, stem: Path) -> None:
        """Answer one file, and show the result. Saved files' names start with `stem`."""
        examples = self.predictor.from_file(path)
        self.show(path, [self.predictor.answer(each, path) for each in examples], stem)

    def show(self, path: Path, answers: Sequence[Answer], stem: Path) -> None:
        saved = self.save(answers, stem)
        print(console.printable(f"{path} -> {saved}"))
        self.log.written.append(str(saved))

    def save(self, answers: Sequence[Answer], stem: Path) -> Path:
        names = list(answers[0].outputs)
        outputs: dict[str, Any] = {n: np.stack([a.outputs[n] for a in answers]) for n in names}
        saved = Path(f"{stem}.npz" if len(names) > 1 else f"{stem}.npy")
        with files.replacing(saved) as partial, partial.open("wb") as file:
            if len(names) > 1:
                np.savez(file, **outputs)
            else:
                np.save(file, outputs[names[0]])
        return saved

    def skip(self, what: object, fault: Exception) -> None:
        reason = fault.reason if isinstance(fault, RuntimeFailure) else str(fault)
        console.warn(f"{what} is skipped: {reason}")
        self.log.skipped.append({"file": str(what), "reason": reason})

    def nothing_answered(self) -> UserError:
        causes = (f" {each['file']}: {each['reason']}." for each in self.log.skipped)
        return UserError(f"none of the inputs could be answered.{next(causes, '')}")

    def destination(self, name: str) -> Path:
        return self.request.out / f"{self.model_path.stem}-{name}"

    def print_answer(
        self, path: Path, row: int | None, answer: Answer, words: Sequence[str]
    ) -> None:
        """Print one tab-separated line, and log the answer. `row` is its place in a file of several."""
        name = str(path) if row is None else f"{path}:{row}"
        print(*map(console.printable, [name, *words]), sep="\t")
        self.log.results.append({"file": str(path), "row": row, **answer.as_json()})


class AnswerFormat(Protocol):
    """How a task puts one row's outputs into words, and into the cells of a table."""

    def words(self, outputs: NamedArrays) -> list[str]: ...

    def cells(self, outputs: NamedArrays) -> dict[str, object]: ...


class TableWriter(Writer):
    """Prints each answer, and writes them all to one table."""

    def __init__(self, predictor: Predictor, request: PredictRequest, form: AnswerFormat) -> None:
        super().__init__(predictor, request)
        self._form = form
        self._table: list[dict[str, object]] = []

    def show(self, path: Path, answers: Sequence[Answer], stem: Path) -> None:
        for number, answer in enumerate(answers):
            row = number if len(answers) > 1 else None
            self.print_answer(path, row, answer, self._form.words(answer.outputs))
            self._table.append({"file": str(path), "row": row} | self._form.cells(answer.outputs))

    def run(self) -> None:
        super().run()
        table = self.request.out / f"{self.model_path.name}.csv"
        try:
            spreadsheet.write_records(table, self._table)
        except OSError as fault:
            # The answers are printed, so a folder that cannot be written to is no failure.
            console.warn(f"{table} was not written: {fault.strerror}")
            return
        self.log.written.append(str(table))
        console.say(f"the answers are in {table} too")
