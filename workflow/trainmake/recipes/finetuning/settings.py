from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveFloat, PositiveInt

from trainmake.config.augmentation import ViewSettings
from trainmake.config.editions import names_published_network
from trainmake.config.models import Need, Phase, TrainedSettings, source
from trainmake.config.schema import Config
from trainmake.datasets.base import PictureDataset
from trainmake.settings import NEW, UserPath, is_code


class BodyPhase(Phase):
    warmup: float = Field(0.05, ge=0, le=1)
    """The share of the steps over which the rate rises from zero."""
    weight_decay: float = Field(0.05, ge=0)
    """AdamW's weight decay."""
    frozen: float = Field(0.33, ge=0, le=1)
    """The share of a pretrained network's layers, from its input on, that are not trained."""
    frozen_norm: bool = True
    """Keep a pretrained network's BatchNorm statistics as they were published."""
    relative_lr: Annotated[bool, NEW] = False
    """Multiply a pretrained network's rate by ten times the typical size of its weights, so that one `lr` suits every network."""


class BodySettings(BodyPhase, TrainedSettings):
    data_type = PictureDataset
    export_options: ClassVar[tuple[str, ...]] = ("input",)
    memory_mb = 8000

    network: UserPath | None = None
    revision: str | None = None
    """A Hugging Face branch, tag or commit. It is resolved once and then kept."""
    stages: PositiveInt | None = None
    """Keep only this many of a pretrained network's first stages, or of a transformer's blocks."""

    @property
    def is_pretrained(self) -> bool:
        return self.network is not None and not is_code(self.network)

    def pretrained_needs(self) -> dict[str, Need]:
        return source("pretrained", "hub", self.network, self.revision, setting="network")


class FineTuningPhase(ViewSettings, BodyPhase):
    steps: int = Field(1200, ge=1, le=100_000_000)
    """Optimiser steps."""
    lr: PositiveFloat = 3e-4
    """The learning rate at the start of the cosine. Without a pretrained network its default is 0.004."""
    head_lr_scale: PositiveFloat | None = None
    """The new layers on a pretrained network learn at this multiple of the rate. By default it is 5,000 over the number of the head's inputs."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The share of the head's inputs that each step drops. Without a pretrained network its default is 0."""
    train_size: int | None = Field(None, ge=8, le=1024)
    """The side in pixels of the training crops. By default it is `image_size`, times `train_scale` for a pretrained convolutional network."""
    train_scale: Annotated[float, NEW] = Field(0.8, gt=0, le=1)
    """Below 1, this offsets the zoom of tight crops, and makes a step cheaper. Less than 0.8 hurts deep networks."""


class FineTuningSettings(FineTuningPhase, BodySettings):
    finishing_keys: ClassVar[tuple[str, ...]] = ("refresh_norm",)

    data: str
    """A dataset of photos with labels."""
    network: UserPath | None = None
    """A timm or transformers network, by its Hugging Face name or folder, or `file.py:factory`. `null` is a small built-in network."""
    network_args: dict[str, Any] = {}
    """Keyword arguments of a factory, which returns a module from images to the outputs."""
    width: int = Field(24, ge=2, le=512)
    """The first layer's channels in the built-in network."""
    image_size: int = Field(176, ge=16, le=1024)
    """The side that photos are squashed to."""
    drop_unused: Annotated[bool, NEW] = False
    """Leave out the parts of a pretrained network that never run here, such as the layer before its classifier."""
    refresh_norm: Annotated[bool, NEW] = False
    """After training, measure the BatchNorm statistics that it changed again, on whole photos."""

    @classmethod
    def implied_defaults(cls, entry: Mapping[str, Any]) -> dict[str, Any]:
        if names_published_network(entry):
            return {}
        # A network trained from scratch trains at `image_size`, so its crops must show most of the photo.
        return {"lr": 4e-3, "dropout": 0.0, "min_crop": 0.6, "max_crop": 1.0}

    def ignored(self, config: Config) -> dict[str, str]:
        ignored = super().ignored(config)
        if not self.is_pretrained:
            keys = (
                "stages",
                "revision",
                "frozen",
                "frozen_norm",
                "head_lr_scale",
                "drop_unused",
                "train_scale",
                "relative_lr",
            )
            ignored |= dict.fromkeys(keys, "`network` names no pretrained network")
        if self.network:
            ignored["width"] = "it belongs to the built-in network, which `network` replaces"
        if is_code(self.network or ""):
            return ignored | {"dropout": "the factory's network has its own head"}
        return ignored | {"network_args": "there is no factory to pass it to"}

    def needs(self, config: Config) -> dict[str, Need]:
        needs = {"data": Need("images", self.data, "squash", self.image_size)}
        if self.is_pretrained:
            return needs | self.pretrained_needs()
        return needs | source("network", "code", self.network)
