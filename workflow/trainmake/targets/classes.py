"""A class for each photo, or several. Labels are never held as a dense rows × classes array."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from trainmake.errors import examples
from trainmake.tables.index import SPLITS, Contents, Item
from trainmake.tables.rows import Array, Positions, Rows
from trainmake.targets.base import Findings, Record, Target, TextTable

UNLABELLED = -100
"""The `label` of an unlabelled row. It is the default `ignore_index` of torch's losses."""


def labels_of(record: Record) -> list[Any]:
    """Return the ids of a record's classes."""
    label = record.get(ClassTarget.key, [])
    return label if isinstance(label, list) else [label]


class MultiHot:
    """Multi-hot labels that are stored sparsely, and made dense only for the rows requested."""

    dtype = np.dtype(np.float32)

    def __init__(self, ones: "scipy.sparse.csr_array") -> None:
        self._ones = ones
        self.shape: tuple[int, ...] = ones.shape

    def __getitem__(self, rows: Positions) -> Array:
        return self._ones[np.asarray(rows, np.int64)].toarray().astype(self.dtype)


class ClassTarget(Target):
    """An item's `label` is the id of its class, or a list of ids if the layout says `multilabel`.

    The layout's `classes` gives each class's `id` and `name`.
    """

    key = "label"
    layout_keys = ("classes", "multilabel")
    facts_if_absent = {"classes": {}}

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {each["id"]: place for place, each in enumerate(self.layout.get("classes", ()))}

    @cached_property
    def class_names(self) -> list[str]:
        return [each["name"] for each in self.layout.get("classes", ())]

    def numbers(self, record: Record) -> list[int]:
        """Return the places of a record's classes in the layout, in order."""
        return sorted(self._places[id_] for id_ in labels_of(record))

    def definition(self) -> object:
        return [self.class_names, self.layout["multilabel"]]

    def canonical(self, record: Record) -> list[str]:
        return sorted(self.class_names[number] for number in self.numbers(record))

    def matrix(self, records: Sequence[Record]) -> "scipy.sparse.csr_array":
        """Return a sparse (N,classes) matrix that is true where a row has a class."""
        found = [self._places[id_] for record in records for id_ in labels_of(record)]
        starts = np.cumsum([0, *(len(labels_of(record)) for record in records)])
        shape = (len(records), len(self._places))
        return scipy.sparse.csr_array((np.ones(len(found), bool), found, starts), shape)

    def columns(self, records: Sequence[Record]) -> dict[str, Rows]:
        """Return `label`, and `labelled` (N,) of zeros and ones.

        `label` is (N,) class numbers, or (N,classes) of zeros and ones where a row can have several.
        """
        ones = self.matrix(records)
        labelled = np.array(list(map(self.has, records)), np.float32)
        if self.layout["multilabel"]:
            return {"label": MultiHot(ones), "labelled": labelled}
        label = np.full(len(records), UNLABELLED, np.int64)
        label[labelled > 0] = ones.indices
        return {"label": label, "labelled": labelled}

    def caption(self, record: Record) -> str:
        return ", ".join(self.class_names[number] for number in self.numbers(record))

    def counts(self, items: Sequence[Item]) -> dict[Any, Counter[str]]:
        """Return how many items each class has in each split, by the class's id."""
        counts = {id_: Counter[str]() for id_ in self._places}
        for item in items:
            for id_ in labels_of(item) if item["sha256"] else ():
                counts[id_][item["split"]] += 1
        return counts

    def summary(self, items: Sequence[Item]) -> dict[str, Any]:
        by_name = zip(self.class_names, self.counts(items).values(), strict=True)
        untrained = [name for name, found in by_name if found and not found["train"]]
        warning = f"{len(untrained)} classes have no training example, so no model can learn them: {examples(untrained, 10)}"
        return {
            "n_labelled": sum(map(self.has, items)),
            "n_classes": len(self.class_names),
            "warnings": [warning] if untrained else [],
        }

    def inspect(self, contents: Contents, root: Path, threads: int) -> Findings:
        rows = list(zip(self.class_names, self.counts(contents.items).values(), strict=True))
        facts = {name: {split: found[split] for split in SPLITS} for name, found in rows}
        unlabelled = Counter(item["split"] for item in contents.items if not self.has(item))
        if unlabelled:
            rows.append(("(no label)", unlabelled))
        splits = contents.shown_splits()
        cells = [[name, *(str(found[split]) for split in splits)] for name, found in rows]
        return Findings([TextTable(["class", *splits], cells)], {"classes": facts})
