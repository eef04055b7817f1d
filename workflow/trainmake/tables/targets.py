"""A dataset's labels and values as table columns, never held as a dense rows × classes array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from trainmake.tables import boxes
from trainmake.tables.index import labels_of
from trainmake.tables.rows import Array, Positions, Table

UNLABELLED = -100
"""The `label` of an unlabelled row. It is the default `ignore_index` of torch's losses."""


def matrix(
    records: Sequence[dict[str, Any]], layout: Mapping[str, Any]
) -> "scipy.sparse.csr_array":
    """Return a sparse (N,classes) matrix that is true where a row has a class."""
    places = {each["id"]: place for place, each in enumerate(layout["classes"])}
    found = [places[id_] for record in records for id_ in labels_of(record)]
    starts = np.cumsum([0, *(len(labels_of(record)) for record in records)])
    return scipy.sparse.csr_array(
        (np.ones(len(found), bool), found, starts), (len(records), len(places))
    )


class MultiHot:
    """Multi-hot labels that are stored sparsely, and made dense only for the rows requested."""

    dtype = np.dtype(np.float32)

    def __init__(self, ones: "scipy.sparse.csr_array") -> None:
        self._ones = ones
        self.shape: tuple[int, ...] = ones.shape

    def __getitem__(self, rows: Positions) -> Array:
        return self._ones[np.asarray(rows, np.int64)].toarray().astype(self.dtype)


def with_targets(table: Table, layout: Mapping[str, Any]) -> Table:
    """Add a column for each kind of target that the dataset has. A missing value is NaN.

    With boxes or masks comes `extent` (N,2), each photo's width and height as fractions of its longer side.
    """
    if names := layout.get("values"):
        rows = [record.get("values", [None] * len(names)) for record in table.records]
        table = table.add(values=np.array(rows, np.float32).reshape(-1, len(names)))
    if layout.get("has_boxes"):
        table = table.add(boxes=boxes.Padded(table.records))
    if layout.get("has_boxes") or layout.get("mask_classes"):
        sizes = np.array([each.get("size", [1, 1]) for each in table.records], np.float32)
        extent = (sizes := sizes.reshape(-1, 2)) / sizes.max(1, keepdims=True)
        table = table.add(extent=extent)
    return _with_labels(table, layout) if layout.get("classes") else table


def _with_labels(table: Table, layout: Mapping[str, Any]) -> Table:
    """Add `label`, and `labelled` (N,) of zeros and ones.

    `label` is (N,) class numbers, or (N,classes) of zeros and ones where a row can have several.
    """
    ones = matrix(table.records, layout)
    labelled = np.array(["label" in record for record in table.records], np.float32)
    if layout["multilabel"]:
        return table.add(label=MultiHot(ones), labelled=labelled)
    label = np.full(len(table), UNLABELLED, np.int64)
    label[labelled > 0] = ones.indices
    return table.add(label=label, labelled=labelled)


def having(target: str, table: Table) -> Table:
    return table.subset([place for place, record in enumerate(table.records) if target in record])
