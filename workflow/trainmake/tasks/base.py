"""What the trainer, the gate, the report and the commands ask of a task. It imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trainmake.artifact.meta import Summary
from trainmake.decoders.photos import Photos, Record
from trainmake.export.judging import Quality
from trainmake.export.loading import Exported
from trainmake.tables.index import Contents, Item, Layout
from trainmake.tables.rows import Array, NamedArrays, Table, rows_of
from trainmake.tasks import bootstrap
from trainmake.tasks.predictor import Predictor, Request, WordsPredictor


class Task:
    """By itself, this is the task of a user's recipe that names none, whose outputs are only saved."""

    metric: str = "loss"
    higher_is_better: ClassVar[bool] = False
    outputs: ClassVar[tuple[str, ...]] = ("output",)
    """The names of a network's outputs."""
    captions: ClassVar[Mapping[str, str]] = {}
    """For the report: what each of a model's pictures shows, by the file's name."""
    tables: ClassVar[Mapping[str, str]] = {}
    """For the report: the title of each list of rows in a model's summary, by its key."""

    def __init__(self, about: Mapping[str, Any]) -> None:
        """`about` has what a model's exports record for the task, such as its classes."""
        self.about = about

    def predictor(self, exported: Exported, request: Request) -> Predictor:
        """What `trainmake predict` runs."""
        return Predictor(exported, request)


class Scored(NamedTuple):
    """A model's outputs for some photos, beside their true targets."""

    records: Sequence[Record]
    truth: Array
    outputs: NamedArrays


class PhotoTask(Task, ABC):
    """A question about a photo, to which the dataset has the true answers."""

    noun: ClassVar[str]
    """What to call its models, such as `classifier`."""
    target: ClassVar[str]
    """The key of an item's true answer in the index, and of that column in a batch."""
    int8_max_loss: ClassVar[float] = 0.01

    @classmethod
    @abstractmethod
    def objection(cls, contents: Contents) -> str | None:
        """Why no such model could be trained and judged on the dataset."""

    @classmethod
    def advice(cls, layout: Layout) -> list[str]:
        """Warnings about a dataset that may have been meant for another task."""
        return []

    @classmethod
    @abstractmethod
    def metadata(cls, layout: Layout, train: Callable[[], Table]) -> dict[str, Any]:
        """A new model's `about`, from the dataset. `train` gives the training rows that have a target."""

    # Scores

    @abstractmethod
    def score(self, truth: Array, outputs: NamedArrays) -> float:
        """The value of `metric`."""

    @abstractmethod
    def baseline(self, truth: Array) -> tuple[str, float]:
        """The name and the score of the best answer that needs no photo."""

    def figures(self, truth: Array, outputs: NamedArrays) -> dict[str, Any]:
        """Each score by its name, with its 95% interval under `<name>_interval`."""
        return bootstrap.figure(self.metric, len(truth), on_rows(self.score, truth, outputs))

    # The gate

    @abstractmethod
    def agree(self, wanted: NamedArrays, found: NamedArrays) -> Array:
        """(N,): true where two sets of outputs give a photo the same answer."""

    def gate_score(self) -> tuple[str, Callable[[Array, NamedArrays], float]]:
        """The score that `int8_max_loss` applies to, and its name."""
        return self.metric, self.score

    def chance_of_loss(self, truth: Array, before: NamedArrays, after: NamedArrays) -> float:
        """How often the second outputs would score this much worse by luck, if they were no worse."""
        was, now = (on_rows(self.gate_score()[1], truth, each) for each in (before, after))
        gains = bootstrap.resampled(len(truth), lambda rows: now(rows) - was(rows))
        return float(np.mean(gains >= 0 if self.higher_is_better else gains <= 0))

    def quality(self, truth: Array, inputs: NamedArrays, photos: list[Array] | None) -> Quality:
        name, score = self.gate_score()
        return Quality(
            name=name,
            inputs=inputs,
            score=lambda outputs: score(truth, outputs),
            max_loss=self.int8_max_loss,
            higher_is_better=self.higher_is_better,
            chance=lambda before, after: self.chance_of_loss(truth, before, after),
            photos=photos,
            agree=self.agree,
        )

    # What people see

    @abstractmethod
    def words(self, outputs: NamedArrays) -> list[str]:
        """What `predict` prints for one photo, whose outputs have no batch axis."""

    def predictor(self, exported: Exported, request: Request) -> Predictor:
        return WordsPredictor(exported, request, self.words)

    @abstractmethod
    def review(self, held_out: Mapping[str, Scored], photos: Photos, folder: Path) -> Summary:
        """Write the model's mistakes on each split as rows and pictures, and return more summary."""

    # Other data than the model's own, for `evaluate` and `diff`

    @abstractmethod
    def known(self, items: Sequence[Item], layout: Layout) -> list[bool]:
        """For each item, whether the model can give its whole true answer."""

    @abstractmethod
    def matched(
        self, items: Sequence[Item], layout: Layout, file: Path
    ) -> tuple[list[Item], Array]:
        """The items on which the model in `file` can be scored, and their truth in its own terms."""


def on_rows(
    score: Callable[[Array, NamedArrays], float], truth: Array, outputs: NamedArrays
) -> Callable[[Array], float]:
    """The score as a function of which photos are counted."""
    return lambda rows: score(truth[rows], rows_of(outputs, rows))
