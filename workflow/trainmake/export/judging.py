"""Tests of whether an exported file's outputs are close enough to the PyTorch network's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from trainmake import console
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
    chance: Callable[[NamedArrays, NamedArrays], float] | None = None
    """Given the fp32 and the int8 outputs, returns the p-value of the drop in score."""
    photos: Sequence[Array] | None = None
    """For a file that takes photos: the (H,W,3) photos that the rows were made from."""
    agree: Callable[[NamedArrays, NamedArrays], Array] | None = None
    """For a file that takes photos: returns a mask of the rows on which two sets of outputs agree."""

    def agreement(self, wanted: NamedArrays, found: NamedArrays) -> dict[str, int]:
        assert self.agree is not None
        same = self.agree(wanted, found)
        return {"photos": len(same), "agree": int(same.sum())}


def allowed_difference(tolerance: float, wanted: Array, largest_ever: float = 0) -> float:
    """Return the largest absolute difference to accept: the tolerance, scaled up for outputs above 1.

    The cap is a hundredth of the largest output over all test cases, so that a file of zeros cannot pass.
    """
    largest = float(np.abs(wanted).max())
    return min(tolerance * max(largest, 1), 0.01 * max(largest, largest_ever))


def cosine(a: Array, b: Array) -> float:
    a, b = a.ravel().astype(np.float64), b.ravel().astype(np.float64)
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-300))


def differences(found: NamedArrays, wanted: NamedArrays) -> dict[str, float]:
    """Return the maximum and mean difference and the cosine similarity, each for its worst output."""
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

    def likeness(outputs: NamedArrays) -> float:
        return min(
            cosine(outputs[n] - each.mean(), each - each.mean()) for n, each in wanted.items()
        )

    quality = quality or Quality(name="cosine", inputs={}, score=likeness, max_loss=_COSINE_LOSS)
    before, after = quality.score(wanted), quality.score(found)
    limit = quality.max_loss if max_loss is None else max_loss
    rows = len(next(iter(wanted.values())))
    figures = {"measure": quality.name, "fp32": before, "int8": after}
    figures |= {"max_loss": limit, "rows": rows}
    loss = before - after if quality.higher_is_better else after - before
    if all(np.isfinite(each).all() for each in found.values()) and loss <= limit + 1e-9:
        return figures, None
    if quality.chance and likeness(found) >= _LEAST_COSINE:
        figures["chance"] = chance = quality.chance(wanted, found)
        if chance >= _SIGNIFICANT:
            return figures, None
    change = f"in int8 its {console.figure_name(quality.name)} goes from {before:.4g} to {after:.4g} on {rows} rows"
    return figures, f"{change}, and export.int8_max_loss is {limit:g}"


def too_few_agree(photos: int, agree: int) -> str | None:
    # One disagreement is always allowed, since a photo may lie on the edge between two answers.
    if photos - agree < 2 or scipy.stats.binom.cdf(agree, photos, _LEAST_AGREEMENT) >= _SIGNIFICANT:
        return None
    return f"from their files, only {agree} of {photos} held-out photos get the answer that the workflow gives them"
