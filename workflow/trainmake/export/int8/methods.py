"""The names of the methods, and the rule that they share for finding sensitive layers."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar

KeyT = TypeVar("KeyT")
SENSITIVITY_ROWS = 8
"""How many training rows measure the harm of rounding each activation."""
_TOLERATED_HARM = 0.002
"""The share of the outputs' variance by which the activations that stay in int8 may disturb them."""


class Method(StrEnum):
    """A way to make an int8 file. The later ones are nearer to fp32, and gain less from integer hardware."""

    CALIBRATED = "calibrated"
    """Integer arithmetic, in ranges that hold every value of the calibration rows."""
    CLIPPED = "clipped"
    """The same in the ranges of a typical row, so that rare large values cost the others no precision."""
    MIXED = "mixed"
    """Integer arithmetic, except around the activations whose rounding harms the outputs most."""
    DYNAMIC = "dynamic"
    """Integer products, in ranges that are measured on each input."""
    WEIGHTS = "weights"
    """Weights that are stored as int8, and float arithmetic."""


def most_harmful(harm: Mapping[KeyT, float]) -> list[KeyT]:
    """Return the fewest activations without which the others' harm is tolerable, and at most half of all."""
    ranked = sorted(harm, key=harm.__getitem__, reverse=True)
    chosen, left = [], sum(harm.values())
    for key in ranked[: (len(ranked) + 1) // 2]:
        if left <= _TOLERATED_HARM:
            break
        chosen.append(key)
        left -= harm[key]
    return chosen
