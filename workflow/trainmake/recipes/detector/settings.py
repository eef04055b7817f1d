import math
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from trainmake.config.models import ListsSuspects, Need
from trainmake.config.schema import Config
from trainmake.recipes.finetuning.settings import BodyPhase, BodySettings
from trainmake.settings import UserPath, is_code

_LARGEST = 2048
_FEW_PIXELS = 8
_MANY = 0.2
"""Warn if more than this share of the boxes are too small, or too large."""


class DetectorPhase(BodyPhase):
    steps: int = Field(1500, ge=1, le=100_000_000)
    """Optimiser steps."""
    batch: PositiveInt = 16
    """Views in a step."""
    lr: PositiveFloat = 3e-4
    """The pretrained layers' learning rate at the start of the cosine."""
    head_lr_scale: PositiveFloat = 14.0
    """The new layers learn at this multiple of the rate."""
    relative_lr: bool = True
    """Multiply the pretrained layers' rate by ten times the typical size of their weights, so that one `lr` suits every network."""
    val_steps: PositiveInt = 500
    """Validate and draw previews this often, and at the end of each phase."""
    train_size: int = Field(224, ge=32, le=_LARGEST, multiple_of=32)
    """The side of the training views. A view is a part of a photo at about the scale of `image_size`, so a smaller one is cheaper."""
    zoom: float = Field(1.5, ge=1, le=8)
    """Enlarge or shrink each view by up to this factor."""
    flips: bool = True
    """Mirror half of the views."""
    colour_jitter: float = Field(0.3, ge=0, lt=1)
    """Scale each view's brightness, contrast and saturation by up to this share."""
    average: float = Field(0.1, ge=0, le=1)
    """The model is a moving average of the weights over about this share of the last phase's steps. 0 takes the last weights."""


class DetectorSettings(DetectorPhase, BodySettings, ListsSuspects):
    recipe_class = "trainmake.recipes.detector.recipe:Detector"
    usual_task = "detection"
    phase_type = DetectorPhase
    extra_files = ("classes.csv", "predictions.csv", "suspects.csv", "to_label.csv")
    finishing_keys = ("max_overlap",)
    export_options = ("input", "max_detections")

    data: str
    """A `voc`, `yolo`, `labelme` or `coco` dataset."""
    network: UserPath = "timm/efficientnet_lite0.ra_in1k"
    """A timm network, by its Hugging Face name or folder."""
    image_size: int = Field(416, ge=32, le=_LARGEST, multiple_of=32)
    """Photos are scaled so that their longer side has this many pixels."""
    width: int = Field(64, ge=8, le=512)
    """The channels of the feature pyramid and of the head."""
    teacher: str | None = None
    """A detector on the same dataset, whose stored boxes stand in for those of the unlabelled photos."""
    max_overlap: float = Field(0.6, gt=0, lt=1)
    """Boxes of one class whose intersection over union exceeds this are merged into one."""

    @model_validator(mode="after")
    def _is_published(self) -> Self:
        if is_code(self.network):
            raise ValueError("a detector's `network` must be one of timm's, and not a factory")
        return self

    def needs(self, config: Config) -> dict[str, Need]:
        if self.teacher and config.models[self.teacher].recipe != self.recipe:
            raise ValueError(f"its teacher must be a detector, and '{self.teacher}' is not.")
        needs = {"data": Need("images", self.data, "pad", self.image_size)}
        return needs | self.pretrained_needs() | self.stored_needs(config, None, self.teacher)

    def data_advice(self, records: Iterable[Mapping[str, Any]]) -> list[str]:
        sides = [
            sorted(
                self.image_size * each / max(record["size"])
                for each in (right - left, bottom - top)
            )
            for record in records
            for _, left, top, right, bottom, _ in record.get("boxes", ())
        ]
        advice, many = [], int(_MANY * len(sides))
        if (tiny := sum(shorter < _FEW_PIXELS for shorter, _ in sides)) > many:
            enough = _rounded_up(self.image_size * _FEW_PIXELS / sorted(sides)[many][0])
            remedy = f"Raise it to {enough}, or cut" if enough <= _LARGEST else "Cut"
            advice.append(
                f"{tiny} of its {len(sides)} boxes are under {_FEW_PIXELS} px across at `image_size: {self.image_size}`, "
                f"and will be hard to find. {remedy} the photos into tiles"
            )
        view = max(phase["train_size"] for phase in self.phase_values())
        if (large := sum(longer > view for _, longer in sides)) > many:
            enough = min(
                _rounded_up(sorted(longer for _, longer in sides)[-1 - many]), self.image_size
            )
            advice.append(
                f"{large} of its {len(sides)} boxes are larger than a training view, so they are seldom seen whole. "
                f"Lower `image_size`, or raise `train_size` to {enough}"
            )
        return advice


def _rounded_up(side: float) -> int:
    return 32 * math.ceil(side / 32)
