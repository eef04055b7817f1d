"""Fitting the prior. With a small β the codes are far from N(0,I), and samples look alike."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from trainmake.recipes.splat.network import LATENT, Autoencoder

_WIDEST = 1.15
"""The scale of the strongest axes, above 1 to make up for the variety lost by narrowing the others."""
_NARROWEST = 0.15
"""The least scale of an axis. Photos' codes grow by its inverse, and must stay in viewers' norm limit."""


@torch.no_grad()
def fit_prior(model: Autoencoder, images: Iterable[Tensor], axes: int | None = None) -> None:
    """Fold z → m + C^½·z into the decoder and its inverse into `fc_mu`. Reconstructions are unchanged.

    In a photo the weak axes of the code add up to edges, but drawn independently they only mottle a
    sample. With `axes`, the prior is narrowed along all but about that many of the strongest axes.
    """
    count, total, products = 0, torch.zeros(LATENT).double(), torch.zeros(LATENT, LATENT).double()
    for image in images:
        mu, logvar = (values.cpu().double() for values in model.enc(image))
        count, total = count + len(mu), total + mu.sum(0)
        products += mu.T @ mu + torch.diag(logvar.exp().sum(0))
    mean = total / count
    values, vectors = torch.linalg.eigh(products / count - torch.outer(mean, mean))
    scales = values.clamp_min(1e-8).sqrt()
    if axes:
        rank = torch.arange(LATENT).flip(0)
        scales *= (_WIDEST / (1 + (rank / axes) ** 4)).clamp_min(_NARROWEST)
    root, inverse = vectors * scales @ vectors.T, vectors / scales @ vectors.T
    first, head = model.dec.net[0], model.enc.fc_mu
    assert isinstance(first, nn.Linear)
    weight, bias = first.weight.cpu().double(), first.bias.cpu().double()
    first.weight.copy_((weight @ root).float())
    first.bias.copy_((bias + weight @ mean).float())
    head.weight.copy_((inverse @ head.weight.cpu().double()).float())
    head.bias.copy_((inverse @ (head.bias.cpu().double() - mean)).float())
