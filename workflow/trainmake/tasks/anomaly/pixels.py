"""Whether a heat map is hot where a defect's mask is."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from trainmake.tables import masks
from trainmake.tables.rows import Array

_SIDE, _LEVELS = 96, 512
TRUTH = np.dtype([("is_defective", bool), ("mask", np.uint8, (_SIDE, _SIDE))])
"""A photo's truth. Its mask is sampled on a grid, where 1 is a defect, and is ignored if a defect has none."""


def truth_of(is_defective: Array, drawn: Iterable[tuple[int, Array]], classes: list[str]) -> Array:
    """`drawn` has the row and the mask of each photo that has one, and `classes` names a mask's values."""
    truth, kinds = np.zeros(len(is_defective), TRUTH), np.full(masks.IGNORED + 1, masks.IGNORED)
    kinds[: len(classes)] = [name != masks.BACKGROUND for name in classes]
    truth["is_defective"], truth["mask"][is_defective] = is_defective, masks.IGNORED
    for row, mask in drawn:
        truth["mask"][row] = kinds[masks.stretched(mask, _SIDE, _SIDE)]
    return truth


def auroc_on_rows(truth: Array, heatmaps: Array) -> Callable[[Array], float] | None:
    """Return a function that gives the AUROC of some rows' pixels, or None if no mask shows a defect."""
    if not (truth["mask"] == 1).any():
        return None
    edges = np.quantile(heatmaps[:: len(heatmaps) // 500 + 1], np.linspace(0, 1, _LEVELS + 1)[1:-1])

    def counted(mask: Array, heatmap: Array) -> list[Array]:
        levels = np.searchsorted(edges, cv2.resize(heatmap, (_SIDE, _SIDE)))
        return [np.bincount(levels[mask == kind], minlength=_LEVELS) for kind in (0, 1)]

    counts = np.array(list(map(counted, truth["mask"], heatmaps)), np.int32)

    def auroc(rows: Array) -> float:
        good, bad = counts[rows].sum(0, np.float64)
        pairs = good.sum() * bad.sum()
        return float(bad @ (good.cumsum() - good / 2) / pairs) if pairs else 0.5

    return auroc
