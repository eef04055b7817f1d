from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveFloat

from trainmake.config.models import Need, OwnNetwork, Phase, TrainedSettings
from trainmake.config.schema import Config
from trainmake.recipes.dloc.settings import DLocSettings
from trainmake.recipes.probe.settings import ProbeSettings


class DistillPhase(Phase):
    lr: PositiveFloat = 4e-3
    """The learning rate at the start of the cosine."""
    alpha: float = Field(0.7, ge=0, le=1)
    """The labels' share of the loss. The teacher has the rest, so 1 trains without it."""
    temperature: PositiveFloat = 2.0
    """For classifiers: softens the teacher's and the student's logits."""
    augment: bool = True
    """For classifiers: mirror and shift the photos."""


class DistillSettings(DistillPhase, OwnNetwork, TrainedSettings):
    phase_type = DistillPhase
    export_options = ("input",)
    captions = {**ProbeSettings.captions, **DLocSettings.captions}

    teacher: str
    """A `probe`, `classifier` or `dloc` model, or a student of one."""
    image_size: int = Field(64, ge=16, le=1024)
    """For classifiers: the side that photos are squashed to."""
    width: int | None = Field(None, ge=2, le=512)
    """The first layer's channels: by default 24 for a classifier and 16 for maps."""

    def _first_teacher(self, config: Config) -> str:
        teacher = config.models[self.teacher]
        if isinstance(teacher, DistillSettings):
            return teacher._first_teacher(config)
        return "probe" if teacher.classifies(config) else teacher.recipe

    @classmethod
    def predictor(cls, metadata: Mapping[str, Any]) -> str:
        return (ProbeSettings if "classes" in metadata else DLocSettings).predictor(metadata)

    def ignored(self, config: Config) -> dict[str, str]:
        ignored = super().ignored(config) | self.unused_by_network("width")
        if self._first_teacher(config) == "probe":
            return ignored
        keys = ("image_size", "temperature", "augment")
        return ignored | dict.fromkeys(keys, "it is for a student of a classifier")

    def implementation(self, config: Config) -> str:
        if self._first_teacher(config) == "probe":
            return "trainmake.recipes.distill.classifier:ClassifierStudent"
        return "trainmake.recipes.distill.maps:MapStudent"

    def dataset(self, config: Config) -> str | None:
        return config.models[self.teacher].dataset(config)

    def classifies(self, config: Config) -> bool:
        return self._first_teacher(config) == "probe"

    def needs(self, config: Config) -> dict[str, Need]:
        if (recipe := self._first_teacher(config)) not in ("probe", "dloc"):
            raise ValueError(
                f"its teacher must be a probe, a classifier or a dloc model, and '{self.teacher}' is {recipe}."
            )
        name = str(self.dataset(config))
        data = (
            Need("images", name, "squash", self.image_size)
            if recipe == "probe"
            else Need("samples", name)
        )
        return {"data": data, "teacher": Need("teacher", self.teacher), **self.own_needs()}
