from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field, PositiveFloat

from trainmake.config.augmentation import ViewSettings
from trainmake.config.models import (
    Need,
    Phase,
    PublishedNetwork,
    References,
    TrainedSettings,
    source,
)
from trainmake.config.schema import Config
from trainmake.datasets.base import PictureDataset
from trainmake.settings import ConditionalDefaults, UserPath, is_code


def from_scratch(**defaults: Any) -> ConditionalDefaults:
    """Return the defaults of a model whose `network` is the built-in one or a factory."""

    def applies(entry: Mapping[str, Any]) -> bool:
        return entry.get("network") in (None, "null") or is_code(str(entry["network"]))

    return ConditionalDefaults("without a pretrained network", applies, defaults)


class BodyPhase(Phase):
    tuning_keys: ClassVar[tuple[str, ...]] = ("frozen", "frozen_norm", "head_lr_scale")

    lr: PositiveFloat = 3e-4
    """The learning rate at the start of the cosine decay. Except in a regressor, pretrained layers take it [in proportion to their weights](classifiers.md#training), so that one rate suits every network."""
    warmup: float = Field(0.05, ge=0, le=1)
    weight_decay: float = Field(0.05, ge=0)
    frozen: float = Field(0.33, ge=0, le=1)
    """The share of a pretrained network's layers, from its input on, that are not trained."""
    frozen_norm: bool = True
    """Keep a pretrained network's BatchNorm statistics as they were published."""


class BodySettings(BodyPhase, PublishedNetwork, TrainedSettings):
    data_type = PictureDataset
    export_options: ClassVar[tuple[str, ...]] = ("input",)
    memory_mb = 8000

    data: str
    network: UserPath | None = None

    def references(self) -> References:
        return References(data=self.data)

    @property
    def is_pretrained(self) -> bool:
        return self.network is not None and not is_code(self.network)

    def pretrained_needs(self) -> dict[str, Need]:
        return source("pretrained", "hub", self.network, self.revision, setting="network")


class FineTuningPhase(ViewSettings, BodyPhase):
    tuning_keys: ClassVar[tuple[str, ...]] = ("dropout", "train_size")

    steps: int = Field(1200, ge=1, le=100_000_000)
    max_crop: float = Field(1.0, gt=0, le=1)
    rotation: float = Field(0.0, ge=0, le=180)
    head_lr_scale: PositiveFloat | None = None
    """The new layers on a pretrained network learn at this multiple of the rate. By default it is 5,000 over the number of the head's inputs."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The share of the head's inputs that each step drops."""
    train_size: int | None = Field(None, ge=8, le=1024)
    """The side in pixels of the training views. By default it is `image_size`, times a classifier's `train_scale`."""


class FineTuningSettings(FineTuningPhase, BodySettings):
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

    def ignored(self, config: Config) -> dict[str, str]:
        ignored = super().ignored(config)
        if not self.is_pretrained:
            keys = ("stages", "revision", "frozen", "frozen_norm", "head_lr_scale", "train_scale")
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
