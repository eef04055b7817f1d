"""Joining the boxes that were found in the overlapping tiles of one photo."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy

from trainmake.datasets.scenes import components, no_pairs
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tables.masks import Window
from trainmake.tables.rows import Array
from trainmake.tasks.detection import matching

OVERLAP = 0.25
"""Tiles overlap by at least this share of their side, so a thing of that size lies whole in one of them."""
_EDGE = 0.01
"""A box within this share of a tile's side from its edge may be cut by it."""
_RIVAL = 0.5
"""A cut box with less than this share of its best partner's score does not widen the joined box."""


def _same_things(first: Array, second: Array, shared: Array) -> Array:
    """Return (P,2) pairs of boxes that agree inside the window that both of their tiles show."""
    seen = [rows.copy() for rows in (first, second)]
    for rows in seen:
        rows[:, CORNERS] = rows[:, CORNERS].clip(np.tile(shared[:2], 2), np.tile(shared[2:], 2))
    overlaps = np.nan_to_num(matching.overlap(*seen)) * (first[:, None, CLASS] == second[:, CLASS])
    worth = (overlaps >= matching.SAME_THING) * np.minimum.outer(first[:, SCORE], second[:, SCORE])
    pairs = np.column_stack(scipy.optimize.linear_sum_assignment(worth, maximize=True))
    return np.asarray(pairs[worth[tuple(pairs.T)] > 0])


def _is_cut(rows: Array, window: Window, size: Sequence[int]) -> Array:
    is_inner = np.not_equal(window, [0, 0, *size])
    margin = _EDGE * max(window[2] - window[0], window[3] - window[1])
    return np.asarray(((np.abs(rows[:, CORNERS] - window) <= margin) & is_inner).any(1))


def _joined(rows: Array, is_cut: Array) -> Array:
    """Return the best box that no edge cuts, or else the extent of the parts."""
    is_strong = rows[:, SCORE] >= _RIVAL * rows[:, SCORE].max()
    parts, whole = rows[is_strong], rows[is_strong & ~is_cut]
    if len(whole):
        return np.asarray(whole[whole[:, SCORE].argmax()])
    return np.array(
        [rows[0, CLASS], *parts[:, 1:3].min(0), *parts[:, 3:5].max(0), parts[:, SCORE].max()]
    )


def merged(found: Sequence[Array], windows: Sequence[Window], size: Sequence[int]) -> Array:
    """Return one (n,6) box for each thing, best first, given each tile's boxes in the photo's pixels."""
    starts, pairs = np.cumsum([0, *map(len, found)]), [no_pairs()]
    for a, b in itertools.combinations([n for n, rows in enumerate(found) if len(rows)], 2):
        both = np.array([windows[a], windows[b]])
        shared = np.concatenate([both[:, :2].max(0), both[:, 2:].min(0)])
        if (shared[:2] < shared[2:]).all():
            pairs.append(_same_things(found[a], found[b], shared) + starts[[a, b]])
    rows = np.concatenate(found)
    if not len(rows):
        return rows
    is_cut = np.concatenate([_is_cut(*tile, size) for tile in zip(found, windows, strict=True)])
    things = scipy.ndimage.value_indices(components(len(rows), np.concatenate(pairs)))
    joined = np.array([_joined(rows[places], is_cut[places]) for places in things.values()])
    return np.asarray(joined[np.argsort(-joined[:, SCORE], kind="stable")], np.float32)
