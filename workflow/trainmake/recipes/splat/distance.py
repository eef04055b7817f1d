"""How far a set of pictures is from the held-out photos, in a backbone's stored features."""

import numpy as np
import torch
from torch import Tensor

from trainmake import console
from trainmake.cache.reading import open_table
from trainmake.config.caches import FeatureSpec
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Picture
from trainmake.drawing import sheets
from trainmake.recipes.backbones import loading
from trainmake.recipes.base import to_pixels, to_unit
from trainmake.recipes.base.context import Reader
from trainmake.tables.index import key_of
from trainmake.tables.rows import Table

_PREFIX = "distance_"
"""The start of the names of the model's inputs that serve this measure."""
_MOST_PHOTOS = 2048


def kernel_distance(a: Tensor, b: Tensor) -> float:
    """The squared maximum mean discrepancy of two sets of (N,D) features, under a cubic kernel.

    Unlike the Fréchet distance, its estimate is unbiased with only a few hundred photos.
    """

    def kernel(x: Tensor, y: Tensor) -> Tensor:
        return (x.double() @ y.double().T / x.shape[1] + 1) ** 3

    def within(x: Tensor) -> Tensor:
        return kernel(x, x).fill_diagonal_(0).sum() / (len(x) * (len(x) - 1))

    return float(within(a) + within(b) - 2 * kernel(a, b).mean())


class Distance:
    def __init__(self, data: Reader, photos: Table) -> None:
        """`photos` has the stored features of the held-out photos."""
        inputs, self._hardware = data.context.inputs, data.hardware
        self._spec = FeatureSpec.model_validate(inputs[f"{_PREFIX}features"].meta.settings)
        backbone = loading.of_features(
            self._spec,
            [key.removeprefix(_PREFIX) for key in inputs if key.startswith(_PREFIX)],
            lambda key: data.context.opened(_PREFIX + key),
        )
        self._backbone = backbone.to(self._hardware.device)
        rows = photos.take(sheets.spread(len(photos), _MOST_PHOTOS))
        self._photos = torch.from_numpy(rows["pooled"])

    @classmethod
    def of(cls, data: Reader) -> "Distance | None":
        """Return a model's measure, or None if it has no `distance_features` or too few photos."""
        stored = data.context.inputs.get(f"{_PREFIX}features")
        if stored is None:
            return None
        photos, learnt = open_table(stored), data.context.learnt
        photos = photos.subset(
            [n for n, row in enumerate(photos.records) if key_of(row) not in learnt]
        )
        if min(len(photos), len(data.table("train") or photos)) < 2:
            console.warn(
                f"{data.context.name}: the distance needs at least two photos in each of train and val, so it is not measured."
            )
            return None
        return cls(data, photos)

    def _features(self, images: Tensor) -> Tensor:
        # Round to 8 bits and resize as for a photo. DINOv2 rates unrounded pictures as far from any photo.
        how, side = loading.resizing(self._spec), images.shape[-1]
        squares = [
            imagefile.square(Picture(each, side, side), how)[0] for each in to_pixels(images)
        ]
        with self._hardware.autocast():
            tokens = self._backbone(
                to_unit(torch.from_numpy(np.stack(squares)).to(self._hardware.device))
            )
        features: Tensor = tokens.pooled(self._spec.pool).cpu()
        return features

    @torch.no_grad()
    def __call__(self, images: Tensor) -> float:
        """Return the distance of (N,3,S,S) pictures in [0,1]."""
        features = [self._features(part) for part in images.split(self._spec.batch)]
        return kernel_distance(torch.cat(features), self._photos)
