"""What one mask file holds, and whether compression or smooth resizing has blurred its values."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from trainmake.decoders import maskfile
from trainmake.tables.masks import stretched
from trainmake.tables.rows import Array

NOISE = maskfile.SMALL
"""Blurred values that differ by less than this, in every channel, cannot be told apart."""
_LINES, _BAND, _MOST_PIXELS = 256, 32, 1 << 20
_SKETCH, _LEAST_ALIKE = 32, 5
_THIN = 2
"""A run of up to this many pixels, whose value lies between its neighbours', is a step of a ramp."""
_SEVERAL_FAINT, _MANY_FAINT = 3, 32
"""A value is faint if it fills no 3×3 square. A thin class gives one, and a blur more."""
_LEAST_LEVEL, _LEAST_RIVAL = 16, 0.005
"""The flat pixels that make a level of a blurred file, and the share that makes a nearby value a class too."""


@dataclass(frozen=True)
class Edges:
    """Counts of the places where neighbouring pixels differ."""

    total: int = 0
    steps: int = 0
    jumps: int = 0
    """The edges that skip a value, with no step beside them."""

    def __add__(self, other: "Edges") -> "Edges":
        return Edges(self.total + other.total, self.steps + other.steps, self.jumps + other.jumps)

    @property
    def are_ramps(self) -> bool:
        """Whether steps are too common to be the slivers that hand-drawn masks have."""
        return 3 * self.steps > self.jumps and 20 * self.steps > self.total


@dataclass(frozen=True)
class MaskContent:
    size: tuple[int, int]
    counts: dict[int, int]
    """The pixels of each value. In a blurred file, only the levels of its flat areas count."""
    brightest: int
    is_grey: bool
    has_two_tones: bool
    edges: Edges
    palette: dict[int, int]
    """The colour of each id that is used, if the file has a palette."""
    has_spare_colours: bool
    is_blurred: bool
    has_close_levels: bool
    """Whether it is blurred, and has classes that the blur has mixed up."""
    sketch: bytes
    """A bit for each cell of a coarse grid, which is set where the mask is not black."""

    @property
    def covered(self) -> Array:
        return np.unpackbits(np.frombuffer(self.sketch, np.uint8)).astype(bool)


def of(raw: maskfile.Raw, *, exact: bool) -> MaskContent:
    found, lengths = maskfile.runs(raw.values)
    distinct, places = np.unique(found, return_inverse=True)
    counts = dict(
        zip(distinct.tolist(), np.bincount(places, lengths).astype(int).tolist(), strict=True)
    )
    palette = {id_: raw.palette[id_] for id_ in counts if id_ < len(raw.palette)}
    edges, is_blurred, has_close_levels = Edges(), raw.is_lossy, False
    sample, planes = _bands(raw.values), maskfile.channels(distinct)
    if not (is_blurred or palette or exact):
        faint = np.setdiff1d(
            maskfile.runs(sample)[0], maskfile.runs(np.where(_is_flat(sample, 3, 0), sample, -1))[0]
        )
        edges, faint_steps = _edges(raw.values, faint)
        has_ramps = len(faint) >= _SEVERAL_FAINT and 4 * faint_steps > edges.total
        is_blurred = has_ramps or len(faint) > _MANY_FAINT
    if is_blurred:
        counts, has_close_levels = _levels(sample), _has_close_levels(sample)
    coarse = maskfile.channels(stretched(raw.values, _SKETCH, _SKETCH)).max(2)
    return MaskContent(
        size=(raw.values.shape[1], len(raw.values)),
        counts=counts,
        brightest=int(planes.max()),
        is_grey=bool(np.ptp(planes, 1).max() < NOISE),
        has_two_tones=raw.has_two_tones,
        edges=Edges() if is_blurred else edges,
        palette=palette,
        has_spare_colours=bool({*raw.palette} - {*palette.values(), maskfile.COLOUR}),
        is_blurred=is_blurred,
        has_close_levels=has_close_levels,
        sketch=np.packbits(coarse > (127 if raw.is_lossy else 0)).tobytes(),
    )


def is_field_of_view(masks: Sequence[MaskContent]) -> bool:
    """Whether nearly the same large shape is on every photo, as the circle that a camera sees is."""
    if len(masks) < _LEAST_ALIKE or any(len(each.counts) != 2 for each in masks):
        return False
    covered = np.array([each.covered for each in masks])
    usual = covered.mean(0) > 0.5
    overlaps = (covered & usual).sum(1) / np.maximum((covered | usual).sum(1), 1)
    return bool(0.4 < usual.mean() < 1 and overlaps.mean() > 0.95)


def _bands(values: Array) -> Array:
    """Return all of a mask of usual size, or else evenly spaced bands of rows among those that have an edge."""
    if values.size <= _MOST_PIXELS:
        return values
    varied, plain = [], dict[int, Array]()
    for band in np.split(values, range(_BAND, len(values), _BAND)):
        if np.ptp(band):
            varied.append(band)
        else:
            plain.setdefault(band[0, 0], band)
    step = sum(band.size for band in varied) // _MOST_PIXELS + 1
    return np.concatenate([*varied[::step], *plain.values()])


def _is_flat(values: Array, side: int, tolerance: int) -> Array:
    """Return (H,W) booleans: whether the square around a pixel varies by no more than `tolerance`."""
    planes = maskfile.channels(values) if tolerance else values % maskfile.COLOUR
    square = np.ones((side, side), np.uint8)
    spread = cv2.morphologyEx(planes.astype(np.float32), cv2.MORPH_GRADIENT, square)
    return np.asarray((spread.max(2) if tolerance else spread) <= tolerance)


def _edges(values: Array, faint: Array) -> tuple[Edges, int]:
    """Count along some rows and columns. Also return the steps whose values are `faint`."""
    edges, faint_steps = Edges(), 0
    for lines in (values, values.T):
        found, lengths = maskfile.runs(lines[:: len(lines) // _LINES + 1])
        rises = np.diff(maskfile.channels(found).mean(1))
        is_step = (rises[:-1] * rises[1:] > 0) & (lengths[1:-1] <= _THIN)
        padded = np.pad(is_step, 1)[: len(found)]
        is_jump = (np.abs(rises) > 1) & ~padded[:-1] & ~padded[1:]
        edges += Edges(len(rises), int(is_step.sum()), int(is_jump.sum()))
        faint_steps += int(np.isin(found[1:-1][is_step], faint).sum())
    return edges, faint_steps


def _levels(values: Array) -> dict[int, int]:
    """Gather the values of the flat areas around the commonest ones."""
    found, counts = np.unique(values[_is_flat(values, 5, NOISE // 2)], return_counts=True)
    levels = {}
    while len(found):
        level = int(found[counts.argmax()])
        is_near = maskfile.nearest(found, [level])[1] < NOISE
        count = int(counts[is_near].sum())
        if count >= _LEAST_LEVEL:
            levels[level] = count
        found, counts = found[~is_near], counts[~is_near]
    return levels


def _has_close_levels(values: Array) -> bool:
    found, counts = np.unique(values[_is_flat(values, 5, 0)], return_counts=True)
    planes = maskfile.channels(found[counts > _LEAST_RIVAL * values.size])
    greys = planes[(planes == planes[:, :1]).all(1), 0]
    return bool((np.diff(np.sort(greys)) < NOISE).any())
