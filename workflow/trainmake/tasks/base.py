"""The interface that the trainer, the gate, the report and the commands use for a task. Imports no torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from trainmake import console
from trainmake.answers import Answer
from trainmake.artifact.meta import Summary
from trainmake.decoders.photos import Photos, Record
from trainmake.errors import UserError, examples
from trainmake.export.comparison import Comparison
from trainmake.export.judging import Quality
from trainmake.export.loading import Exported
from trainmake.tables.index import AGREEMENT, Contents, Item, Layout, is_taught
from trainmake.tables.rows import Array, NamedArrays, Table, rows_of
from trainmake.targets.base import Target
from trainmake.tasks import bootstrap
from trainmake.tasks.predictor import PredictOptions, Predictor
from trainmake.tasks.writer import PredictRequest, TableWriter, Writer


class Task:
    """The base class of tasks. A user's recipe with no `task` uses it as is, and outputs are only saved."""

    metric: str = "loss"
    higher_is_better: bool = False
    outputs: tuple[str, ...] = ("output",)
    """The names of a network's outputs."""
    purpose: ClassVar[str | None] = None
    """What such a model does, as the report's title."""
    agreeing: ClassVar[str] = "the same answer"
    """What a file must give for a photo, to agree with its model."""
    captions: ClassVar[Mapping[str, str]] = {}
    """For the report: what each of a model's pictures shows, by the file's name."""
    tables: ClassVar[Mapping[str, str]] = {}
    """For the report: the title of each list of rows in a model's summary, by its key."""
    weakest_by: ClassVar[tuple[str, ...]] = ()
    """For the report: a table is sorted by the first of these columns that it has, lowest first."""

    has_page: ClassVar[bool] = False
    """Whether a bundle's web page can show the task's answers."""

    def __init__(self, about: Mapping[str, Any]) -> None:
        """`about` has what a model's exports record for the task, such as its classes."""
        self.about = about

    @property
    def labels(self) -> list[str]:
        """The names that the outputs are numbered by, such as classes."""
        return []

    def answer(self, outputs: NamedArrays) -> Answer:
        """Return what `trainmake.load` gives for one row's outputs, which have no batch axis."""
        return Answer(outputs=outputs)

    def predictor(self, exported: Exported, options: PredictOptions) -> Predictor:
        return Predictor(exported, self.answer)

    def writer(self, exported: Exported, request: PredictRequest) -> Writer:
        return Writer(self.predictor(exported, request), request)


class Scored(NamedTuple):
    """A model's outputs for some photos, beside their true targets."""

    records: Sequence[Record]
    truth: Array
    outputs: NamedArrays

    @property
    def clusters(self) -> Array:
        """(N,) numbers, shared by the photos that an interval resamples together."""
        return bootstrap.clusters_of(self.records)

    def only(self, ids: Sequence[object]) -> "Scored":
        """Return the photos with these ids, in this order."""
        places = {record["id"]: place for place, record in enumerate(self.records)}
        rows = [places[id_] for id_ in ids]
        return Scored(
            [self.records[n] for n in rows], self.truth[rows], rows_of(self.outputs, rows)
        )


class Labelled(NamedTuple):
    """Some of a dataset's items, which have targets."""

    root: Path
    items: list[Item]
    layout: Layout


class PhotoTask(Task, ABC):
    """A task that predicts a target from a photo, where the dataset has the true targets."""

    noun: ClassVar[str]
    """What messages call a model of this task, such as `classifier`."""
    target: ClassVar[type[Target]]
    """The kind of truth that the task predicts."""
    int8_max_loss: ClassVar[float] = 0.01
    comparison: ClassVar[Comparison] = Comparison()

    @classmethod
    @abstractmethod
    def why_unusable(cls, contents: Contents) -> str | None:
        """Return why a model of this task cannot be trained and scored on the dataset, or None if it can."""

    @classmethod
    def may_score(cls, record: Record) -> bool:
        """Whether the record has the truth that a score needs."""
        return cls.target.has(record)

    @classmethod
    def advice(cls, layout: Layout) -> list[str]:
        """Return warnings about a dataset that may have been meant for another task."""
        return []

    @classmethod
    @abstractmethod
    def metadata(cls, layout: Layout, train: Callable[[], Table]) -> dict[str, Any]:
        """Return a new model's `about`. `train` gives the training rows that have a target."""

    # Scores

    @abstractmethod
    def score(self, truth: Array, outputs: NamedArrays) -> float:
        """Return the value of `metric` for the outputs."""

    @abstractmethod
    def baseline(self, truth: Array) -> tuple[str, float] | None:
        """Return the name and the score of the best prediction that ignores the photo, if one has a meaning."""

    def as_vectors(self, truth: Array) -> Array:
        """Return whole photos' targets as (N,K) numbers of a like size, for a least-squares fit."""
        values = np.asarray(truth, np.float64).reshape(len(truth), -1)
        centred = np.nan_to_num(values - np.nanmean(values, 0))
        return np.asarray(centred / np.maximum(centred.std(0), 1e-12))

    def figures(self, scored: Scored) -> dict[str, Any]:
        """Return each score by name, with its 95% interval under `<name>_interval`."""
        score = self.on_rows(scored.truth, scored.outputs)
        return bootstrap.figure(self.metric, scored.clusters, score)

    def summary(self, held_out: Mapping[str, Scored]) -> Summary:
        """Return each split's scores and baseline, under the keys of a model's summary."""
        summary: Summary = {}
        for split, scored in held_out.items():
            kind = AGREEMENT * is_taught(scored.records)
            start = f"{split}_{kind}"
            summary.setdefault("metric", f"val_{kind}{self.metric}")
            baseline = self.baseline(scored.truth)
            if baseline:
                summary.setdefault("baseline", {}).update(
                    {"name": baseline[0], start + self.metric: baseline[1]}
                )
            summary["n_held_out" if split == "val" else "n_test"] = len(scored.records)
            summary[f"n_{split}_scenes"] = len(set(bootstrap.scenes_of(scored.records)))
            summary |= {start + key: each for key, each in self.figures(scored).items()}
        return summary

    # The gate

    @abstractmethod
    def agree(self, wanted: NamedArrays, found: NamedArrays) -> Array:
        """Return (N,) booleans: true where two sets of outputs give a photo the same answer."""

    def gate_score(self) -> tuple[str, Callable[[Array, NamedArrays], float]]:
        """Return the name and the function of the score that `int8_max_loss` applies to."""
        return self.metric, self.score

    def on_rows(self, truth: Array, outputs: NamedArrays) -> Callable[[Array], float]:
        """Return a function that gives `metric` for a resample of the rows."""
        return on_rows(self.score, truth, outputs)

    def _gate_score_on_rows(self, truth: Array, outputs: NamedArrays) -> Callable[[Array], float]:
        name, score = self.gate_score()
        return (
            self.on_rows(truth, outputs) if name == self.metric else on_rows(score, truth, outputs)
        )

    def chance_of_loss(self, truth: Array, before: NamedArrays, after: NamedArrays) -> float:
        """Return the paired bootstrap's p-value for `after` scoring worse than `before`."""
        was, now = (self._gate_score_on_rows(truth, each) for each in (before, after))
        gains = bootstrap.resampled(np.arange(len(truth)), lambda rows: now(rows) - was(rows))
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
            comparison=self.comparison,
        )

    # Output for the user

    @abstractmethod
    def words(self, outputs: NamedArrays) -> list[str]:
        """Return the fields that `predict` prints for one photo. `outputs` has no batch axis."""

    def cells(self, outputs: NamedArrays) -> dict[str, object]:
        """Return one photo's row in the table that `predict` writes."""
        return {"answer": "; ".join(self.words(outputs))}

    def writer(self, exported: Exported, request: PredictRequest) -> Writer:
        return TableWriter(self.predictor(exported, request), request, self)

    @abstractmethod
    def review(self, held_out: Mapping[str, Scored], photos: Photos, folder: Path) -> Summary:
        """Write the held-out predictions and mistakes to `folder`, and return entries for the summary."""

    def doubt(self, outputs: NamedArrays) -> Array:
        """Return (N,) numbers from 0 to 1 for how unsure the answers are. All are 1 if outputs cannot show that."""
        return np.ones(len(outputs[self.outputs[0]]))

    # Comparing two models, for `diff`

    def by_class(self, truth: Array, outputs: NamedArrays) -> dict[str, float]:
        """Return the score of each class or value that the photos have."""
        return {}

    def photo_errors(self, truth: Array, outputs: NamedArrays) -> Array:
        """Return (N,) sizes of each photo's mistakes. A photo has flipped if its size changes by 1 or more."""
        return np.zeros(len(truth))

    # Scoring on another dataset, for `evaluate` and `diff`

    @abstractmethod
    def known(self, items: Sequence[Item], layout: Layout) -> list[bool]:
        """Return, for each item, whether it has a target that the model's classes or values can express."""

    @abstractmethod
    def matched(self, data: Labelled, file: Path) -> tuple[list[Item], Array]:
        """Return the items that the model in `file` can be scored on, and their targets in its encoding."""


def notice_unknown(
    file: Path, known: Sequence[str], unknown: Sequence[str], *, among: int, left_out: str
) -> None:
    """Warn of the classes that a model lacks, `among` so many in the data. Raise if it lacks them all."""
    if unknown and len(unknown) == among:
        raise UserError(
            f"{file} knows none of the data's classes ({examples(unknown)}). It has {examples(known)}. If they only "
            "lack their names, give the folder that has those too, or list the data in the config and name them there."
        )
    if unknown:
        console.warn(
            f"{file} does not know {len(unknown)} of the classes, {left_out} are left out: {examples(unknown)}"
        )


def on_rows(
    score: Callable[[Array, NamedArrays], float], truth: Array, outputs: NamedArrays
) -> Callable[[Array], float]:
    """Return a function that scores only the given row positions, for the bootstrap."""
    return lambda rows: score(truth[rows], rows_of(outputs, rows))
