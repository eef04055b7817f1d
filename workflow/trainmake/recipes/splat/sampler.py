"""The sampler: a mixture of Gaussians, since photos' codes are not one and N(0,I) draws many that no photo has."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from trainmake.tables.rows import Array

MOST_PHOTOS = 8192
_MOST_COMPONENTS = 32
_CODES_A_COMPONENT = 256
"""With fewer, a component would span little but its own photos, and draw copies of them."""
_LEAST_VARIANCE = 0.01
_ITERATIONS = 10


class Sampler(nn.Module):
    """Maps (B,D+1) standard normal numbers to (B,D) codes. The first chooses a component, and the rest a place in it."""

    limits: Tensor
    """(K+1,): component k is chosen between limits k and k+1."""
    means: Tensor
    roots: Tensor
    """(K,D,D): each component's covariance is its root's transpose times its root."""

    def __init__(self, width: int, components: int = 1) -> None:
        """With one component and no weights loaded, the codes are N(0,I)."""
        super().__init__()
        self.register_buffer("limits", torch.linspace(-1e30, 1e30, components + 1))
        self.register_buffer("means", torch.zeros(components, width))
        self.register_buffer("roots", torch.eye(width).repeat(components, 1, 1))

    def forward(self, noise: Tensor) -> Tensor:
        count, width = self.means.shape
        choice, place = noise[:, :1], noise[:, 1:]
        is_chosen = (choice > self.limits[:-1]).float() - (choice > self.limits[1:]).float()
        codes = (place @ self.roots.transpose(0, 1).flatten(1)).reshape(-1, count, width)
        return ((codes + self.means) * is_chosen[:, :, None]).sum(1)

    @classmethod
    def fit(cls, codes: Array) -> "Sampler":
        """Fit to (N,D) codes, once they are whitened. The decoder's prior already has the best mean and covariance."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        count, width = min(len(codes) // _CODES_A_COMPONENT, _MOST_COMPONENTS), codes.shape[1]
        if count < 2:
            return cls(width)
        centred = codes.astype(np.float64) - codes.mean(0)
        values, vectors = np.linalg.eigh(np.cov(centred.T))
        white = centred @ (vectors / np.sqrt(values.clip(1e-8)) @ vectors.T)
        mixture = GaussianMixture(
            count,
            reg_covar=_LEAST_VARIANCE,
            max_iter=_ITERATIONS,
            init_params="k-means++",
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(white.astype(np.float32))
        sampler = cls(width, count)
        shares = torch.from_numpy(mixture.weights_).cumsum(0)[:-1]
        sampler.limits[1:-1] = torch.special.ndtri(shares.clamp(1e-9, 1 - 1e-9))
        sampler.means[:] = torch.from_numpy(mixture.means_)
        sampler.roots[:] = torch.linalg.cholesky(torch.from_numpy(mixture.covariances_)).mT
        return sampler
