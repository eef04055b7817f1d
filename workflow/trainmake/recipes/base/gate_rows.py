"""The rows and photos on which the gate tries a `PhotoRecipe`'s export."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from trainmake.artifact.meta import Summary
from trainmake.drawing import sheets
from trainmake.export import pictures
from trainmake.export.deployable import HeldOut
from trainmake.export.judging import Quality
from trainmake.recipes.base.context import rows_that_fit
from trainmake.recipes.base.recipe import to_unit
from trainmake.tables import canvas
from trainmake.tables.rows import Array, NamedArrays, Table
from trainmake.tasks.base import Scored

if TYPE_CHECKING:
    from trainmake.recipes.base.photos import PhotoRecipe

_WHOLE_PHOTO_BYTES = 512 << 20
_SCORED = 2000
"""The most rows of a split that give a file its own score."""


def spread(table: Table, count: int) -> Table:
    return table.subset(sheets.spread(len(table), count))


class GateRows:
    def __init__(self, recipe: PhotoRecipe[Any, Any, Any, Any], *, takes_bytes: bool) -> None:
        """`takes_bytes` says whether the file is tried on the photos' own files, and not on cached rows."""
        self._recipe, self._takes_bytes = recipe, takes_bytes
        self._size = recipe.resizing().size

    def _fitting(self, table: Table, count: int) -> Table:
        row_bytes = (
            12 * math.prod(canvas.sides(self._size))
            if self._recipe.takes_pictures
            else 4 * table.bytes // len(table)
        )
        return spread(table, min(count, rows_that_fit(row_bytes)))

    def inputs(self, table: Table, count: int) -> tuple[Table, NamedArrays]:
        """Return up to `count` evenly spread rows, and the exported network's inputs for them."""
        recipe, table = self._recipe, self._fitting(table, count)
        if not recipe.takes_pictures:
            return table, recipe.arrays(table, len(table))
        images = to_unit(torch.from_numpy(recipe.pictures(table)))
        return table, {"image": images.contiguous().numpy()}

    def _whole(self, table: Table) -> Iterator[Array]:
        return self._recipe.photos.whole(table.records, pictures.gate_side(self._size))

    def _whole_photos(self, table: Table) -> tuple[Table, list[Array]]:
        """Return as many of the rows as fit the memory budget, and their uncropped photos."""
        table = self._fitting(table, len(table))
        table = table.subset(np.random.default_rng(0).permutation(len(table)).tolist())
        photos, room = [], _WHOLE_PHOTO_BYTES
        for photo in self._whole(table):
            photos.append(photo)
            room = room - photo.nbytes
            if room < 0:
                break
        return table.subset(range(len(photos))), photos

    def quality(self) -> Quality:
        table, photos, task = self._recipe.held_out, None, self._recipe.task
        if self._takes_bytes:
            table, photos = self._whole_photos(table)
        table, inputs = self.inputs(table, len(table))
        return task.quality(self._recipe.gate_targets(table), inputs, photos)

    def _one_by_one(self, table: Table) -> Iterator[Array | NamedArrays]:
        if self._takes_bytes:
            return self._whole(table)
        return (self.inputs(table.subset([row]), 1)[1] for row in range(len(table)))

    def held_out(self) -> HeldOut:
        task, splits = self._recipe.task, self._recipe.held_out_splits()
        tables = {split: spread(table, _SCORED) for split, table in splits.items()}

        def scores(found: Mapping[str, NamedArrays]) -> Summary:
            truth = {
                split: (table.records, self._recipe.gate_targets(table))
                for split, table in tables.items()
            }
            return task.summary({split: Scored(*truth[split], found[split]) for split in tables})

        return HeldOut(
            rows={split: self._one_by_one(each) for split, each in tables.items()}, scores=scores
        )
