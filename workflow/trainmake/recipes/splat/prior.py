"""Fitting the prior. With a small β the codes are far from N(0,I), and samples look alike."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from trainmake.recipes.splat.network import LATENT, Autoencoder, Encoder

_WIDEST = 1.15
"""The scale of the strongest axes, above 1 to make up for the variety lost by narrowing the others."""
_NARROWEST = 0.15
"""The least scale of an axis. Photos' codes grow by its inverse, and must stay in viewers' norm limit."""
_NARROWING_GAIN, _NARROWING_POWER = 0.35, 2.5
"""At full narrowing an axis's scale is 1.35·s^2.5. Its share of signal s is 1 − noise / total variance."""
_STRETCH_POWER = 0.8
"""Stretching divides an axis by s to this power. At 1 it would undo all shrinkage, and overshoot."""
_LEAST_SIGNAL = 0.25
"""An axis whose variance is nearly all noise is stretched only as if this share of it were signal."""


@torch.no_grad()
def fit_prior(
    model: Autoencoder,
    images: Iterable[Tensor],
    axes: int | None = None,
    *,
    narrowing: float = 0.0,
) -> None:
    """Fold z → m + C^½·z into the decoder and its inverse into `fc_mu`.

    In a photo the weak axes of the code add up to edges, but drawn independently they can mottle a
    sample. With `axes`, the prior is narrowed along all but about that many of the widest axes. With
    `narrowing`, from 0 to 1, it is narrowed along the axes whose variance is largely latent noise.

    A model that was trained with that noise shrinks each axis by its share of signal, and so draws faint
    reconstructions and midpoints. Photos' codes are therefore stretched, to undo most of that.
    """
    mean, covariance, noise = moments(model.enc, images)
    values, vectors = torch.linalg.eigh(covariance)
    scales = values.clamp_min(1e-8).sqrt()
    whitening = vectors / scales @ vectors.T
    if axes:
        rank = torch.arange(LATENT).flip(0)
        scales *= (_WIDEST / (1 + (rank / axes) ** 4)).clamp_min(_NARROWEST)
    root, inverse = vectors * scales @ vectors.T, vectors / scales @ vectors.T
    shares, basis = torch.linalg.eigh(whitening * noise @ whitening)
    signal = (1 - shares).clamp(0, 1)
    widths = (1 + _NARROWING_GAIN * narrowing) * signal ** (_NARROWING_POWER * narrowing)
    gains = signal.clamp_min(_LEAST_SIGNAL) ** -_STRETCH_POWER
    widths = widths.clamp_min(_NARROWEST * (gains * signal.sqrt()).clamp_min(1))
    stretching = torch.linalg.solve(whitening, basis * gains @ basis.T @ whitening)
    root = root @ (basis * widths @ basis.T)
    inverse = basis / widths @ basis.T @ inverse @ stretching

    first, head = model.dec.net[0], model.enc.fc_mu
    assert isinstance(first, nn.Linear)
    weight, bias = first.weight.cpu().double(), first.bias.cpu().double()
    first.weight.copy_((weight @ root).float())
    first.bias.copy_((bias + weight @ mean).float())
    head.weight.copy_((inverse @ head.weight.cpu().double()).float())
    head.bias.copy_((inverse @ (head.bias.cpu().double() - mean)).float())


def moments(encoder: Encoder, images: Iterable[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Return the mean and covariance of the noisy codes, and the noise's mean variance in each dimension."""
    count, total, products = 0, torch.zeros(LATENT).double(), torch.zeros(LATENT, LATENT).double()
    noise = torch.zeros(LATENT).double()
    for image in images:
        mu, logvar = (values.cpu().double() for values in encoder(image))
        variances = logvar.exp().sum(0)
        count, total, noise = count + len(mu), total + mu.sum(0), noise + variances
        products += mu.T @ mu + torch.diag(variances)
    mean = total / count
    return mean, products / count - torch.outer(mean, mean), noise / count
