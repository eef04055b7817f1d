"""The settings that `auto` chooses, by comparing with PCA on the same photos.

PCA with 128 components leaves under a tenth of the variance of new aligned pictures, such as faces,
and a sixth or more of that of scenes, such as flowers or shelves. The two want different settings.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from trainmake.recipes.base import to_unit
from trainmake.recipes.splat.components import Components, blocks

_ALIGNED_RESIDUAL, _SCENE_RESIDUAL = 0.10, 0.16
_SCENE_SHIFT = 0.08
_BETA_PER_ERROR = 3.3e-3
"""The least β, as a multiple of PCA's mean squared error."""
_STEEPNESS = 10
"""β grows as this power of how far the error is below its target: tenfold for each decibel."""
_MOST_LEAD = 1.5
"""The largest ratio of the target to the error that counts, which keeps β finite."""
_LEAST_ERROR = 1e-4
"""PCA's error is zero when there are fewer photos than components."""


def with_mirrors(pixels: Tensor, flips: bool) -> Tensor:
    return torch.cat([pixels, pixels.flip(2)]) if flips else pixels


def _residual(pixels: Tensor, flips: bool) -> float:
    """Return the share of half of the photos' variance that PCA on the other half leaves unexplained."""
    found = Components.fit(with_mirrors(pixels[::2], flips))
    error = variance = 0.0
    for images in map(to_unit, blocks(pixels[1::2]) if len(pixels) > 1 else []):
        error += float(found.error(images)) * len(images)
        variance += float((images - found.mean).square().mean()) * len(images)
    return error / max(variance, _LEAST_ERROR)


@dataclass(frozen=True)
class Automatic:
    """The values of `beta`, `shift` and `prior_axes` that suit one set of photos."""

    components: Components
    misalignment: float
    """0 for aligned photos, and 1 for scenes, or for photos that are too few to show what they share."""

    @classmethod
    def fit(cls, pixels: Tensor, device: torch.device, *, flips: bool) -> "Automatic":
        """Fit to (N,S,S,3) uint8 photos. The result and the caller's random state do not affect each other."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            found, residual = Components.fit(with_mirrors(pixels, flips)), _residual(pixels, flips)
        misalignment = (residual - _ALIGNED_RESIDUAL) / (_SCENE_RESIDUAL - _ALIGNED_RESIDUAL)
        return cls(found.to(device), min(max(misalignment, 0), 1))

    @property
    def shift(self) -> float:
        """Shifts add variety to scenes, but would blur the features that aligned photos have in one place."""
        return _SCENE_SHIFT * self.misalignment

    def beta(self, images: Tensor, error: Tensor, margin: float) -> Tensor:
        """Return the KL term's weight for (B,3,S,S) images that the model draws with that mean squared error.

        The least weight is in proportion to PCA's error, so it suits any size and contrast. A model that
        beats PCA by more than `margin` dB has accuracy to spare, and a steeply rising weight trades that
        for a simpler code, whose samples are more like the photos.
        """
        pca_error = self.components.error(images).clamp_min(_LEAST_ERROR)
        lead = (pca_error * 10 ** (-margin / 10) / error.detach()).clamp(1, _MOST_LEAD)
        weight: Tensor = _BETA_PER_ERROR * pca_error * lead**_STEEPNESS
        return weight
