"""Whether a file's outputs are near enough to the network's, where they cannot be the same."""

from typing import Any

import numpy as np

from trainmake.export.deployable import Quality
from trainmake.tables.rows import Array

_SIGNIFICANT = 0.05
_LEAST_AGREEMENT = 0.99
_COSINE_LOSS = 0.01
_LEAST_COSINE = 0.95
"""Below this the outputs have plainly changed, however few rows there are to score."""


def cosine(a: Array, b: Array) -> float:
    a, b = a.ravel().astype(np.float64), b.ravel().astype(np.float64)
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-300))


def differences(found: Array, wanted: Array) -> dict[str, float]:
    gap = np.abs(found.astype(np.float64) - wanted)
    return {
        "max_difference": float(gap.max()),
        "mean_difference": float(gap.mean()),
        "cosine": cosine(found, wanted),
    }


def int8(
    quality: Quality | None, wanted: Array, found: Array, max_loss: float | None
) -> tuple[dict[str, Any], str | None]:
    """What an int8 file has lost, and why that is too much if it is."""
    centre = wanted.mean()

    def likeness(values: Array) -> float:
        return cosine(values - centre, wanted - centre)

    quality = quality or Quality(name="cosine", inputs={}, score=likeness, max_loss=_COSINE_LOSS)
    before, after = quality.score(wanted), quality.score(found)
    limit = quality.max_loss if max_loss is None else max_loss
    figures = {
        "measure": quality.name,
        "fp32": before,
        "int8": after,
        "max_loss": limit,
        "rows": len(wanted),
    }
    if (
        np.isfinite(found).all()
        and (before - after if quality.higher_is_better else after - before) <= limit + 1e-9
    ):
        return figures, None
    if quality.chance and likeness(found) >= _LEAST_COSINE:
        figures["chance"] = chance = quality.chance(wanted, found)
        if chance >= _SIGNIFICANT:
            return figures, None
    return (
        figures,
        f"in int8 its {quality.name} goes from {before:.4g} to {after:.4g} on {len(wanted)} rows, and export.int8_max_loss is {limit:g}",
    )


def agreement(wanted: Array, found: Array) -> dict[str, int]:
    """On how many photos two sets of logits have the same highest class."""
    return {"photos": len(wanted), "agree": int((wanted.argmax(1) == found.argmax(1)).sum())}


def too_few_agree(photos: int, agree: int) -> str | None:
    from scipy import stats

    # One photo on the edge between two classes is no fault, however few photos there are.
    if photos - agree < 2 or stats.binom.cdf(agree, photos, _LEAST_AGREEMENT) >= _SIGNIFICANT:
        return None
    return f"from their files, only {agree} of {photos} held-out photos get the label that the workflow gives them"
