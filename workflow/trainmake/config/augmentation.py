"""How far an augmented view may stray from its photo."""

from typing import Literal

from pydantic import Field

from trainmake.settings import Settings


class ViewSettings(Settings):
    min_crop: float = Field(0.12, gt=0, le=1)
    """The least share of a photo's area that a view shows."""
    max_crop: float = Field(0.7, gt=0, le=1)
    """The greatest share of a photo's area that a view shows."""
    flips: bool | Literal["auto"] = "auto"
    """Mirror half of the views. `auto` does so only where [the data shows](classifiers.md#views) that it is harmless."""
    rotation: float = Field(10.0, ge=0, le=180)
    """Turn each view by up to this many degrees."""
    colour_jitter: float = Field(0.1, ge=0, lt=1)
    """Scale each view's brightness, contrast and saturation by up to this share."""
