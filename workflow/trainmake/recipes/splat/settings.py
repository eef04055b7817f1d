from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from trainmake.config.models import Need, Phase, TrainedSettings
from trainmake.config.schema import Config
from trainmake.datasets.base import PictureDataset
from trainmake.settings import UserPath


class SplatPhase(Phase):
    steps: int = Field(1600, ge=1, le=100_000_000)
    """Optimiser steps. These three defaults are [tuned](performance.md#quality-in-a-given-time) for a short run."""
    batch: PositiveInt = 16
    """Photos in a step."""
    lr: PositiveFloat = 5e-4
    """The learning rate at the start of the cosine."""
    beta: float = Field(1e-5, ge=0)
    """The weight of the KL term. Near 1 the model collapses to one picture."""
    beta_warmup: float = Field(0.1, ge=0, le=1)
    """The share of the steps over which `beta` rises from zero."""
    free_bits: float = Field(0.0, ge=0)
    """A floor on each latent dimension's batch-mean KL."""
    floater: float = Field(0.02, ge=0)
    """The price of bright packets that are thinner than `floater_sigma`."""
    floater_sigma: float = Field(0.03, gt=0)
    """That width, as a share of the image's side."""
    flips: bool = True
    """Mirror half of the photos."""
    brightness_jitter: float = Field(0.0, ge=0, le=1)
    """Scale each photo's brightness by up to this share."""


class SplatSettings(SplatPhase, TrainedSettings):
    phase_type = SplatPhase
    extra_files = ("model2.pt",)
    data_type = PictureDataset
    finishing_keys = ("fit_prior",)
    captions = {
        "reconstructions": "Held-out photos above their reconstructions",
        "samples": "Samples from fixed codes",
    }
    figures = ("diversity",)
    explorer = "trainmake.recipes.splat.explorer:explorer"

    data: str | None = None
    """An `images` or `coco` dataset. With `weights` it is optional."""
    weights: UserPath | None = None
    """A `model2.pt` to export as it is. Nothing is trained."""
    image_size: int = Field(64, ge=8, le=1024)
    """The side of the picture."""
    packets: int = Field(128, ge=1, le=16384)
    """Wave packets in a picture."""
    fit_prior: bool = True
    """When training ends, move the latent space so that N(0,I) draws from the data's range."""

    @model_validator(mode="after")
    def _data_or_weights(self) -> Self:
        if self.data is None and self.weights is None:
            raise ValueError("needs `data` to train on, or `weights`")
        return self

    @classmethod
    def predictor(cls, metadata: Mapping[str, Any]) -> str:
        return "trainmake.recipes.splat.predictor:SplatPredictor"

    def implementation(self, config: Config) -> str:
        return "trainmake.recipes.splat.recipe:Splat"

    def needs(self, config: Config) -> dict[str, Need]:
        needs = {"data": Need("images", self.data, "crop", self.image_size)} if self.data else {}
        return needs | (
            {"weights": Need("source", "weights", self.weights)} if self.weights else {}
        )
