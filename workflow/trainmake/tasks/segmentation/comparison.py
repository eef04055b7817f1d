"""How the gate compares two runs' masks: by the share of their pixels that agree."""

import numpy as np

from trainmake.export.comparison import Comparison
from trainmake.tables import masks
from trainmake.tables.masks import Mask
from trainmake.tables.rows import Array, NamedArrays

_MOST_FLIPPED = 0.001
"""The share of an fp32 file's pixels that rounding may tip to another class."""
_CELLS, _SAMPLES = 4, 32
"""Runs are likened by their classes' shares in a grid of this many cells, each of this many samples, a side."""


def _alike(first: Mask, second: Mask) -> tuple[Array, Array]:
    """Return both without any padding, at the scale of the smaller."""
    shapes = [(each.height, each.width) for each in (first, second)]
    unpadded = min(shapes, key=lambda shape: min(shape) / max(shape))
    sides = masks.sides_in(min(map(max, shapes)), unpadded)
    return masks.fitted(first.pixels(), *sides), masks.fitted(second.pixels(), *sides)


def agreeing_share(first: Mask, second: Mask) -> float:
    return float(np.equal(*_alike(first, second)).mean())


class MaskComparison(Comparison):
    def comparable(self, inputs: NamedArrays, outputs: NamedArrays) -> NamedArrays:
        return {"mask": masks.column(outputs["mask"])}

    def row_shape(self, rows: Array, *, any_size: bool) -> list[int | None]:
        return [None, None] if any_size else [rows[0].height, rows[0].width]

    def paired(self, wanted: NamedArrays, found: NamedArrays) -> tuple[NamedArrays, NamedArrays]:
        """Return the classes' shares of each part of each photo, since class numbers are no amounts."""
        side = _CELLS * _SAMPLES
        pairs = map(_alike, wanted["mask"], found["mask"])
        samples = np.array([[masks.stretched(each, side, side) for each in pair] for pair in pairs])
        cells = samples.reshape(-1, 2, _CELLS, _SAMPLES, _CELLS, _SAMPLES)
        shares = np.stack([(cells == number).mean((3, 5)) for number in np.unique(cells)], -1)
        return {"shares": shares[:, 0]}, {"shares": shares[:, 1]}

    def mismatch(
        self, wanted: NamedArrays, found: NamedArrays, tolerance: float, ever: NamedArrays
    ) -> str | None:
        for ours, theirs in zip(wanted["mask"], found["mask"], strict=True):
            if (ours.width, ours.height) != (theirs.width, theirs.height):
                return f"gives a mask of {theirs.width}x{theirs.height}, and PyTorch one of {ours.width}x{ours.height}"
            flipped, pixels = (
                np.count_nonzero(ours.pixels() != theirs.pixels()),
                ours.width * ours.height,
            )
            if flipped > max(_MOST_FLIPPED * pixels, 1):
                return f"differs from PyTorch in {flipped} of the mask's {pixels} pixels"
        return None
