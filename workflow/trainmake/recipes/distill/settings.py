from typing import Literal

from pydantic import Field, PositiveFloat

from trainmake.config.models import (
    Need,
    OwnNetwork,
    Phase,
    References,
    TrainedSettings,
    TrainingData,
)
from trainmake.config.schema import Config
from trainmake.targets.classes import ClassTarget

_STUDENTS: dict[str | None, str] = {
    "classification": "trainmake.recipes.distill.classifier:ClassifierStudent",
    "localisation": "trainmake.recipes.distill.maps:MapStudent",
}


class DistillPhase(Phase):
    tuning_keys = ("alpha", "temperature")

    lr: PositiveFloat = 4e-3
    alpha: float = Field(0.7, ge=0, le=1)
    """The labels' share of the loss. The teacher has the rest, so 1 trains on the labels alone."""
    temperature: PositiveFloat = 2.0
    """For classifiers: softens the teacher's and the student's logits."""
    augment: bool = True
    """For classifiers: shift the photos, and mirror them as `flips` says."""
    flips: bool | Literal["auto"] = "auto"
    """Mirror half of the views. `auto` does so only where [the data shows](classifiers.md#views) that it is harmless."""


class DistillSettings(DistillPhase, OwnNetwork, TrainedSettings):
    phase_type = DistillPhase
    export_options = ("input",)

    teacher: str
    """A `probe`, `classifier` or `dloc` model, or a student of one."""
    image_size: int = Field(64, ge=16, le=1024)
    """For classifiers: the side that photos are squashed to."""
    width: int | None = Field(None, ge=2, le=512)
    """The first layer's channels: by default 24 for a classifier and 16 for maps."""

    def task_name(self, config: Config) -> str | None:
        return config.models[self.teacher].task_name(config)

    def ignored(self, config: Config) -> dict[str, str]:
        ignored = super().ignored(config) | self.unused_by_network("width")
        if self.task_name(config) == "classification":
            return ignored
        keys = ("image_size", "temperature", "augment", "flips", "export.input")
        return ignored | dict.fromkeys(keys, "it is for a student of a classifier")

    def implementation(self, config: Config) -> str:
        return _STUDENTS[self.task_name(config)]

    def references(self) -> References:
        return References(teacher=self.teacher, weights=self.weights)

    def training_data(self) -> TrainingData:
        return super().training_data()._replace(targets=(ClassTarget.key,))

    def needs(self, config: Config) -> dict[str, Need]:
        task = self.task_name(config)
        if task not in _STUDENTS:
            raise ValueError(
                f"its teacher must be a probe, a classifier or a dloc model, and '{self.teacher}' is {config.models[self.teacher].recipe}."
            )
        name = self.dataset(config)
        photos = Need("images", name, "squash", self.image_size)
        data = photos if task == "classification" else Need("samples", name)
        return {"data": data, "teacher": Need("teacher", self.teacher), **self.own_needs()}
