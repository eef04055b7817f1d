"""The kernel distance between generated pictures and real photos, in DINOv2's features."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from trainmake.recipes.backbones.backbone import IMAGENET

_SIDE = 112


class SampleJudge:
    def __init__(self, backbone: Path, photos: Tensor) -> None:
        import transformers

        self._model = transformers.AutoModel.from_pretrained(backbone).eval()
        self._photos = self._features(photos)

    @torch.no_grad()
    def _features(self, images: Tensor) -> Tensor:
        """Return the (N,D) class tokens of (N,3,S,S) images in [0,1]."""
        mean, deviation = (torch.tensor(values)[:, None, None] for values in IMAGENET)
        sized = (
            F.interpolate(part, _SIDE, mode="bicubic", antialias=True)
            for part in images.cpu().split(32)
        )
        return torch.cat([self._model((part - mean) / deviation).pooler_output for part in sized])

    def distance(self, images: Tensor) -> float:
        return kernel_distance(self._features(images), self._photos)


def kernel_distance(a: Tensor, b: Tensor) -> float:
    """The squared maximum mean discrepancy of two sets of (N,D) features, under a cubic kernel.

    Unlike the Fréchet distance, its estimate is unbiased with only a few hundred photos.
    """

    def kernel(x: Tensor, y: Tensor) -> Tensor:
        return (x.double() @ y.double().T / x.shape[1] + 1) ** 3

    def within(x: Tensor) -> Tensor:
        return kernel(x, x).fill_diagonal_(0).sum() / (len(x) * (len(x) - 1))

    return float(within(a) + within(b) - 2 * kernel(a, b).mean())
