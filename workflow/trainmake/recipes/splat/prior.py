"""Fitting the prior. With a small β the codes are far from N(0,I), and samples look alike."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from trainmake.recipes.splat.network import LATENT, Autoencoder


@torch.no_grad()
def fit_prior(model: Autoencoder, images: Iterable[Tensor]) -> None:
    """Fold z → m + C^½·z into the decoder and its inverse into `fc_mu`. Reconstructions stay."""
    count, total, products = 0, torch.zeros(LATENT).double(), torch.zeros(LATENT, LATENT).double()
    for image in images:
        mu, logvar = (values.cpu().double() for values in model.enc(image))
        count, total = count + len(mu), total + mu.sum(0)
        products += mu.T @ mu + torch.diag(logvar.exp().sum(0))
    mean = total / count
    values, vectors = torch.linalg.eigh(products / count - torch.outer(mean, mean))
    scales = values.clamp_min(1e-8).sqrt()
    root, inverse = vectors * scales @ vectors.T, vectors / scales @ vectors.T
    first, head = model.dec.net[0], model.enc.fc_mu
    assert isinstance(first, nn.Linear)
    weight, bias = first.weight.cpu().double(), first.bias.cpu().double()
    first.weight.copy_((weight @ root).float())
    first.bias.copy_((bias + weight @ mean).float())
    head.weight.copy_((inverse @ head.weight.cpu().double()).float())
    head.bias.copy_((inverse @ (head.bias.cpu().double() - mean)).float())
