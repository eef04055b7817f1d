"""Whether a mirrored photo keeps its target, as it does for a flower and does not for an arrow.

A small model of the photos' edges and colours is fitted twice: as it is, and blind to mirroring.
Mirroring is shown to be harmless only if the blind one learns something, and learns about as much.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from trainmake.recipes.base import ridge
from trainmake.tables.rows import Array

EXAMPLES = 1000
"""The most examples that are worth giving."""
PARTS_OF_A_PHOTO = 5
_SIDE, _CELLS, _DIRECTIONS = 48, 4, 8
_HARM, _HARM_TO_ONE = 0.1, 0.25
"""The share of the targets' variance that blindness may cost: over all of them, and in any one."""


class Example(NamedTuple):
    pixels: Array
    """(H,W,3) uint8: a photo, or the part of one that a box or a region covers."""
    truth: Array
    """(K,) values, or a 1 for each class that it has."""
    across: float = 0.0
    """For a part, how far right of the photo's centre it lies, from -1 to 1."""


class Verdict(NamedTuple):
    is_harmless: bool
    reason: str


def _features(pixels: Array, across: float) -> Array:
    """Return a histogram of edge directions and the mean colour for each cell of a grid, and the place."""
    small = (
        cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    )
    down, right = np.gradient(small.mean(2))
    angles = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    along = right[..., None] * np.cos(angles) + down[..., None] * np.sin(angles)
    edges = np.maximum(along - 0.7 * np.hypot(right, down)[..., None], 0)
    cell = _SIDE // _CELLS
    edges, colours = (
        each.reshape(_CELLS, cell, _CELLS, cell, -1).mean((1, 3)) for each in (edges, small)
    )
    edges = np.sqrt(edges / max(edges.sum(), 1e-9))
    return np.concatenate([edges.ravel(), colours.ravel() / 4, [across / 4]])


def _trimmed(pixels: Array, random: np.random.Generator) -> Array:
    """Cut a little off each side, as views do, so that an offset of one pixel tells the classes nothing."""
    enlarged = cv2.resize(pixels, (2 * _SIDE, 2 * _SIDE), interpolation=cv2.INTER_AREA)
    left, top, right, bottom = random.integers(1, _SIDE // 4, 4)
    return enlarged[top:-bottom, left:-right]


def _z(gains: Array) -> Array:
    """Return how many standard errors each column's mean is above 0."""
    return np.asarray(gains.mean(0) * np.sqrt(len(gains)) / np.maximum(gains.std(0), 1e-12))


def judge(examples: Sequence[Example]) -> Verdict:
    truth = np.array([each.truth for each in examples], np.float64)
    if not len(truth) or not truth.std(0).any():
        return Verdict(True, "there is only one class")
    truth = truth[:, truth.std(0) > 0]
    random = np.random.default_rng(0)
    parts = [(_trimmed(each.pixels, random), each.across) for each in examples]
    plain = np.array([_features(pixels, across) for pixels, across in parts])
    mirrored = np.array([_features(pixels[:, ::-1], -across) for pixels, across in parts])
    kernel, crossed = (ridge.similarities(plain, each) for each in (plain, mirrored))
    seeing, blind = (
        np.square(truth - ridge.left_out_answers(each, truth))
        for each in (kernel, (kernel + crossed) / 2)
    )
    constant, harm = np.square(truth - truth.mean(0)), blind - seeing
    is_harmed = (harm.sum(0) > _HARM_TO_ONE * constant.sum(0)) & (_z(harm) > 3)
    if is_harmed.any() or (harm.sum() > _HARM * constant.sum() and _z(harm.sum(1)) > 2):
        return Verdict(False, "the targets depend on left and right")
    if _z((constant - blind).sum(1)) < 2:
        return Verdict(False, "the photos do not show that it is harmless")
    return Verdict(True, "the targets do not depend on left and right")


def of_part(pixels: Array, corners: Array, width: float, truth: Array) -> Example:
    """Cut a left, top, right and bottom out of a padded photo, whose own part is `width` pixels wide."""
    margin = (corners[2:] - corners[:2]) / 8
    left, top = np.maximum(np.floor(corners[:2] - margin), 0).astype(int)
    right, bottom = np.ceil(corners[2:] + margin).astype(int)
    left, top = min(left, pixels.shape[1] - 1), min(top, pixels.shape[0] - 1)
    part = pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
    return Example(part.copy(), truth, (left + right) / width - 1)
