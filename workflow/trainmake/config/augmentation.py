"""How far an augmented view may stray from its photo."""

from pydantic import Field

from trainmake.settings import Settings


class ViewSettings(Settings):
    min_crop: float = Field(0.12, gt=0, le=1)
    """The least share of a photo's area that a view shows."""
    max_crop: float = Field(0.7, gt=0, le=1)
    """The greatest share of a photo's area that a view shows."""
    flips: bool = True
    """Mirror half of the views."""
    rotation: float = Field(10.0, ge=0, le=180)
    """Turn each view by up to this many degrees."""
    colour_jitter: float = Field(0.1, ge=0, lt=1)
    """Scale each view's brightness, contrast and saturation by up to this share."""
