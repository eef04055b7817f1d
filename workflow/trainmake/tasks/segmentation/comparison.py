"""How the gate compares two runs' masks: by the share of their pixels that agree."""

import numpy as np

from trainmake.export.comparison import Comparison
from trainmake.tables import canvas, masks
from trainmake.tables.masks import Mask
from trainmake.tables.rows import Array, NamedArrays
from trainmake.tasks.inspection.scores import only_decisions

_MOST_FLIPPED = 0.001
"""The share of an fp32 file's pixels that rounding may tip to another class."""
_CELLS, _SAMPLES = 4, 32
"""Runs are likened by their classes' shares in a grid of this many cells, each of this many samples, a side."""


def _alike(wanted: Mask, found: Mask) -> tuple[Array, Array]:
    """Return both at the scale of the smaller. `wanted` may be the canvas of a photo that has the shape of `found`."""
    width, height = found.width, found.height
    if wanted.width * wanted.height < width * height:
        width, height = canvas.fitted_sides((wanted.width, wanted.height), (width, height))
    return masks.fitted(wanted.pixels(), height, width), masks.fitted(found.pixels(), height, width)


def agreeing_share(wanted: Mask, found: Mask) -> float:
    return float(np.equal(*_alike(wanted, found)).mean())


class MaskComparison(Comparison):
    def comparable(self, inputs: NamedArrays, outputs: NamedArrays) -> NamedArrays:
        return outputs | {"mask": masks.column(outputs["mask"])}

    def row_shape(self, rows: Array, *, any_size: bool) -> list[int | None]:
        if not rows.dtype.hasobject:
            return super().row_shape(rows, any_size=any_size)
        return [None, None] if any_size else [rows[0].height, rows[0].width]

    def paired(self, wanted: NamedArrays, found: NamedArrays) -> tuple[NamedArrays, NamedArrays]:
        """Return the classes' shares of each part of each photo, since class numbers are no amounts."""
        side = _CELLS * _SAMPLES
        pairs = map(_alike, wanted["mask"], found["mask"])
        samples = np.array([[masks.stretched(each, side, side) for each in pair] for pair in pairs])
        cells = samples.reshape(-1, 2, _CELLS, _SAMPLES, _CELLS, _SAMPLES)
        shares = np.stack([(cells == number).mean((3, 5)) for number in np.unique(cells)], -1)
        return {"shares": shares[:, 0]} | only_decisions(wanted), {
            "shares": shares[:, 1]
        } | only_decisions(found)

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
        return super().mismatch(only_decisions(wanted), found, tolerance, ever)
