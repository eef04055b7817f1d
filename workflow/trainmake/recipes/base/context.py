"""The `Context` that a recipe is given, and the `Reader` that loads its rows."""

import dataclasses
import random
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, Self, TypeVar

from trainmake import console
from trainmake.artifact.publish import Result
from trainmake.cache.reading import open_table
from trainmake.compute.hardware import Hardware
from trainmake.compute.team import Team
from trainmake.config.models import ModelSettings
from trainmake.datasets.base import Dataset
from trainmake.decoders.photos import Photos
from trainmake.drawing import sheets
from trainmake.tables.index import Key, key_of
from trainmake.tables.rows import Table
from trainmake.targets.registry import targets_in, truth_of, with_targets
from trainmake.tasks.base import Task
from trainmake.train.batches import batch_at, in_order, to_batch
from trainmake.train.trainable import Batch

T = TypeVar("T")
_JUDGED_BYTES = 256 << 20


@dataclass(frozen=True, kw_only=True)
class Context:
    name: str
    settings: ModelSettings
    seed: int
    dataset: Dataset | None
    inputs: Mapping[str, Result]
    """The finished stages that the settings' `needs` asked for."""
    opened: Callable[[str], AbstractContextManager[Path]]
    """Given an input's name, yields the user's file or folder, whose hashes hold inside the block."""
    hardware: Hardware
    task: type[Task]
    photos: Photos | None = None
    """The dataset's own files, if it has pictures."""
    learnt: Container[Key] = ()
    """The held-out items that the model's lineage has learnt from. The recipe does not get them."""
    judged_on: str = "val"
    """The split that the recipe gets when it asks for `val`."""
    judged_ids: Container[object] | None = None
    """If set, the only ids in `judged_on` that the recipe gets."""


def rows_that_fit(row_bytes: int) -> int:
    """Return how many rows of `row_bytes` each the export gate may hold in memory at once."""
    return max(_JUDGED_BYTES // row_bytes, 1)


class Reader:
    """The part of a recipe that reads its data."""

    eval_batch: int = 32

    def __init__(self, context: Context) -> None:
        self.context = context
        self.hardware = context.hardware
        self._team = Team()

    @cached_property
    def rows(self) -> Table:
        return open_table(self.context.inputs["data"])

    @cached_property
    def layout(self) -> dict[str, Any]:
        """The dataset's `classes`, or its `arrays` with their shapes."""
        return self.dataset_layout

    @cached_property
    def dataset_layout(self) -> dict[str, Any]:
        """The layout as the index has it, without any classes that a teacher brings."""
        inputs = self.context.inputs
        return inputs["data" if "data" in inputs else "features_train"].json("layout.json")

    def rows_in(self, split: str) -> Table:
        return self.rows.split(split)

    def table(self, split: str) -> Table:
        """Return a split's rows, with their labels and any stored features and teacher's outputs.

        A batch has one tensor for each of the table's columns. Photos are in the order of their hashes.
        """
        inputs, split = self.context.inputs, self.context.judged_on if split == "val" else split
        # The first table's records are kept, and only those of the masks say which rows have one.
        tables = [open_table(inputs["masks"]).split(split)] if "masks" in inputs else []
        tables += [self.rows_in(split)] if "data" in inputs else []
        caches = (f"{kind}_{split}" for kind in ("features", "teacher"))
        tables += (open_table(inputs[key]) for key in caches if key in inputs)
        table = self.completed(reduce(Table.join, tables), split)
        ids = self.context.judged_ids
        if ids is not None and split == self.context.judged_on:
            table = table.where(lambda record: record["id"] in ids)
        if split != "train" and self.context.learnt:
            table = table.where(lambda record: key_of(record) not in self.context.learnt)
        keys = self.context.settings.training_data().targets
        learnt = [each for each in targets_in(self.layout) if each.key in keys and each.is_in_rows]
        table = table.in_content_order(lambda record: str(truth_of(record, learnt)))
        return with_targets(table, self.layout)

    def completed(self, table: Table, split: str) -> Table:
        """Return a split's rows with any targets that a teacher gives to those that have none."""
        return table

    def judged(self, split: str) -> Table:
        """Return the rows of a split on which the model can be scored."""
        return self.table(split)

    @cached_property
    def test_rows(self) -> Table | None:
        """The test split's rows that can be scored, if there are any."""
        dataset = self.context.dataset
        return (self.judged("test") or None) if dataset and dataset.has_test() else None

    def on_test(self) -> Self:
        """Return a copy of the recipe that reads the test split wherever it would read val."""
        return type(self)(dataclasses.replace(self.context, judged_on="test"))

    def on_training_sample(self, count: int) -> Self:
        """Return a copy of the recipe that reads up to `count` training rows wherever it would read val."""
        ids = [record["id"] for record in self.judged("train").records]
        chosen = set(random.Random(0).sample(ids, min(count, len(ids))))
        return type(self)(dataclasses.replace(self.context, judged_on="train", judged_ids=chosen))

    @cached_property
    def held_out(self) -> Table:
        table = self.judged("val")
        if len(table):
            return table
        console.warn(
            f"{self.context.name}: nothing is held out, so its `val` figures come from training rows. Add data or raise `val_fraction`."
        )
        return self.table("train")

    def batches(self, table: Table) -> Iterator[Batch]:
        return in_order(table, self.eval_batch, self.hardware.device)

    def over_batches(self, table: Table, function: Callable[[Batch], T]) -> Iterator[T]:
        """Yield `function` of each of the table's batches, in order. Its results must be off the GPU.

        While several processes validate together, each of them computes only some of the results.
        """

        def of_batch(start: int) -> T:
            return function(batch_at(table, start, self.eval_batch, self.hardware.device))

        return self._team.mapped(of_batch, range(0, len(table), self.eval_batch))

    @contextmanager
    def shared_among(self, team: Team) -> Iterator[None]:
        """Share `over_batches` inside the block, which every process of the team must run."""
        self._team = team
        try:
            yield
        finally:
            self._team = Team()

    def sample(self, table: Table, count: int) -> Batch:
        """Return a batch of up to `count` rows, spread evenly over the table."""
        return to_batch(table.take(sheets.spread(len(table), count)), self.hardware.device)
