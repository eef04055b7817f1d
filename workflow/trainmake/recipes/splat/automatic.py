"""The settings that `auto` chooses, by comparing with PCA on the same photos.

PCA with 128 components leaves 5 to 9% of the variance of aligned pictures, such as faces, and 16% or
more of the variance of scenes, such as flowers or shelves. The two kinds want different settings.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from trainmake.recipes.base import to_unit
from trainmake.recipes.splat.components import Components, blocks

_ALIGNED_RESIDUAL, _SCENE_RESIDUAL = 0.10, 0.16
_SCENE_SHIFT = 0.08
_BETA_PER_ERROR = 3.3e-3
_STEEPNESS = 10
_MOST_LEAD = 1.5
_LEAST_ERROR = 1e-4
"""PCA's error is zero when there are fewer photos than components."""


@dataclass(frozen=True)
class Automatic:
    components: Components
    disorder: float
    """0 for aligned photos, and 1 for scenes."""

    @classmethod
    def fit(cls, pixels: Tensor, device: torch.device) -> "Automatic":
        """Fit to (N,S,S,3) uint8 photos. The result and the caller's random state do not affect each other."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            found = Components.fit(pixels)
        error = sum(float(found.error(to_unit(p))) * len(p) for p in blocks(pixels)) / len(pixels)
        explained = float(found.deviations.square().sum()) / found.mean.numel()
        residual = error / max(error + explained, _LEAST_ERROR)
        disorder = (residual - _ALIGNED_RESIDUAL) / (_SCENE_RESIDUAL - _ALIGNED_RESIDUAL)
        return cls(found.to(device), min(max(disorder, 0), 1))

    @property
    def shift(self) -> float:
        """A shifted scene is one more scene, but shifting aligned photos blurs what they share."""
        return _SCENE_SHIFT * self.disorder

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
