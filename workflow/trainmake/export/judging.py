"""Tests of whether an exported file's outputs are close enough to the PyTorch network's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import scipy

from trainmake import console
from trainmake.export.comparison import Comparison
from trainmake.tables.rows import Array, NamedArrays

_SIGNIFICANT = 0.05
_LEAST_AGREEMENT = 0.99
_COSINE_LOSS = 0.01
_LEAST_COSINE = 0.95
"""Below this cosine similarity, an int8 loss is never excused as chance, however few rows are scored."""


@dataclass(frozen=True, kw_only=True)
class Quality:
    """How a task scores a file on held-out rows, when quantising or resizing rules out an exact match."""

    name: str
    inputs: NamedArrays
    score: Callable[[NamedArrays], float]
    max_loss: float
    """How far int8 may score below the fp32 network."""
    higher_is_better: bool = True
    other_scores: Mapping[str, Callable[[NamedArrays], float]] = field(default_factory=dict)
    """Scores by name that have no limit of their own, and are measured for `export.require`."""
    chance: Callable[[NamedArrays, NamedArrays], float] | None = None
    """Given the fp32 and the int8 outputs, returns the p-value of the drop in score."""
    photos: Sequence[Array] | None = None
    """For a file that takes photos: the (H,W,3) photos that the rows were made from."""
    agree: Callable[[NamedArrays, NamedArrays], Array] | None = None
    """Returns a mask of the rows on which two sets of outputs agree."""
    comparison: Comparison = field(default_factory=Comparison)

    def agreement(self, wanted: NamedArrays, found: NamedArrays) -> dict[str, int]:
        assert self.agree is not None
        same = self.agree(wanted, found)
        return {"photos": len(same), "agree": int(same.sum())}


def cosine(a: Array, b: Array) -> float:
    a, b = a.ravel().astype(np.float64), b.ravel().astype(np.float64)
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-300))


def disturbance(wanted: Array, found: Array) -> float:
    """Return the mean squared difference as a share of the variance of `wanted`."""
    return float(np.square(found - wanted).mean() / max(wanted.var(), 1e-30))


def _floats(outputs: NamedArrays) -> NamedArrays:
    """Return the outputs that are amounts. The difference between two class numbers means nothing."""
    return {name: each for name, each in outputs.items() if each.dtype.kind == "f"} or outputs


def likeness(wanted: NamedArrays, found: NamedArrays) -> float:
    """Return the cosine similarity about the mean of `wanted`, for the worst output."""
    pairs = ((each, found[name]) for name, each in _floats(wanted).items())
    return min(
        cosine(other - each.mean(), each - each.mean()) if each.var() else 1
        for each, other in pairs
    )


def differences(wanted: NamedArrays, found: NamedArrays) -> dict[str, float]:
    """Return the maximum and mean difference and the cosine similarity, each for its worst output."""
    wanted = _floats(wanted)
    gaps = [np.abs(found[name].astype(np.float64) - wanted[name]) for name in wanted]
    return {
        "max_difference": max(float(gap.max()) for gap in gaps),
        "mean_difference": max(float(gap.mean()) for gap in gaps),
        "cosine": min(cosine(found[name], wanted[name]) for name in wanted),
    }


def int8(
    quality: Quality | None, wanted: NamedArrays, found: NamedArrays, max_loss: float | None
) -> tuple[dict[str, Any], str | None]:
    """Return the fp32 and int8 scores, and the reason to refuse the int8 file, or None if it passes."""
    quality = quality or by_likeness(wanted)
    limit = quality.max_loss if max_loss is None else max_loss
    rows = len(next(iter(wanted.values())))
    if not all(np.isfinite(each).all() for each in found.values() if each.dtype.kind == "f"):
        return {}, "in int8 its outputs are not finite"
    before, after = quality.score(wanted), quality.score(found)
    changes = {name: score(found) - score(wanted) for name, score in quality.other_scores.items()}
    figures = {"measure": quality.name, "fp32": before, "int8": after}
    figures |= {
        "max_loss": limit,
        "rows": rows,
        "changes": {quality.name: after - before} | changes,
    }
    if (before - after if quality.higher_is_better else after - before) <= limit + 1e-9:
        return figures, None
    change = f"its {console.figure_name(quality.name)} goes from {before:.4g} to {after:.4g} on {rows} rows"
    if quality.chance:
        figures["chance"] = chance = quality.chance(wanted, found)
        alike = likeness(*quality.comparison.paired(wanted, found))
        if alike < _LEAST_COSINE:
            return figures, f"{_unlike(alike, _LEAST_COSINE)}, and {change}"
        if chance >= _SIGNIFICANT:
            return figures, None
    return figures, f"in int8 {change}, and export.int8_max_loss is {limit:g}"


def int8_in_training(
    quality: Quality | None, wanted: NamedArrays, found: NamedArrays, max_loss: float | None
) -> str | None:
    """Return why outputs for training rows rule a method out, or None.

    A network answers its training rows with wide margins, so their score hides harm that new rows would
    show. The outputs must therefore be close too, and the closer the less loss `max_loss` allows.
    """
    reason = int8(quality, wanted, found, max_loss)[1]
    if reason:
        return reason
    usual = quality.max_loss if quality else _COSINE_LOSS
    least = 1 - _COSINE_LOSS * (max_loss / usual if max_loss is not None and usual else 1)
    alike = likeness(*quality.comparison.paired(wanted, found) if quality else (wanted, found))
    return _unlike(alike, least) if alike < least else None


def by_likeness(wanted: NamedArrays) -> Quality:
    """Return the test that holds int8 to the fp32 outputs themselves. It comes without inputs."""
    return Quality(name="cosine", inputs={}, score=partial(likeness, wanted), max_loss=_COSINE_LOSS)


def _unlike(alike: float, least: float) -> str:
    return f"in int8 its outputs have a cosine similarity of {alike:.4f} to those of fp32, where {least:g} is needed"


def resizing_harm(quality: Quality, wanted: NamedArrays, found: NamedArrays) -> list[str]:
    """Return a warning if photos that an app has resized score clearly worse than the workflow's own rows."""
    before, after = quality.score(wanted), quality.score(found)
    is_small = (before - after if quality.higher_is_better else after - before) <= quality.max_loss
    if is_small or (quality.chance and quality.chance(wanted, found) >= _SIGNIFICANT):
        return []
    return [
        f"after a plain bilinear resize, its {console.figure_name(quality.name)} goes from {before:.3g} to {after:.3g}. "
        "Have the app shrink photos with a filter, or by halves"
    ]


def too_few_agree(photos: int, agree: int) -> str | None:
    # One disagreement is always allowed, since a photo may lie on the edge between two answers.
    if photos - agree < 2 or scipy.stats.binom.cdf(agree, photos, _LEAST_AGREEMENT) >= _SIGNIFICANT:
        return None
    return f"from their files, only {agree} of {photos} held-out photos get the answer that the workflow gives them"
