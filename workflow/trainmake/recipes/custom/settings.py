"""Settings of a recipe in a user's file. They are generic, because planning cannot import the file."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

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
from trainmake.errors import nearest
from trainmake.settings import ConditionalDefaults, UserPath
from trainmake.tasks.registry import TASKS


class CustomPhase(ViewSettings, Phase):
    """A phase of a user's recipe. The augmentation settings apply only to a recipe with a `task`."""


class CustomSettings(CustomPhase, PublishedNetwork, TrainedSettings):
    phase_type = CustomPhase
    export_options = ("input",)
    conditional_defaults = (
        ConditionalDefaults(
            "with a `task`",
            lambda entry: bool(entry.get("task")),
            {"fit": "squash", "min_crop": 0.6, "max_crop": 1.0},
        ),
    )

    data: str | None = None
    """The dataset, of any kind. With `features` or `weights` it is optional."""
    image_size: int = Field(64, ge=1, le=4096)
    """For pictures: the side of the cached square."""
    fit: Literal["crop", "squash"] = "crop"
    """For pictures: `crop` takes the centre square, and `squash` resizes the whole picture to a square."""
    recipe_args: dict[str, Any] = {}
    """The recipe's own settings."""
    features: str | None = None
    """An entry under `features`, whose vectors join each batch as `pooled`."""
    teacher: str | None = None
    """A model on the same dataset, whose stored outputs join each batch as `outputs`."""
    weights: UserPath | None = None
    """Finished weights to export as they are. Nothing is trained."""
    files: list[UserPath] = []
    """Files and folders that the recipe opens. Listing them puts their contents in the fingerprint."""
    task: str | None = None
    """`classification` or `regression`. The task then [scores, exports and shows](custom.md#a-recipe-with-a-task) the model."""
    network: UserPath | None = None
    """With a `task`: the timm or transformers network that `self.pretrained()` loads, by its Hugging Face name or folder."""

    @field_validator("task")
    @classmethod
    def _known_task(cls, name: str | None) -> str | None:
        known = [str(n) for n, task in TASKS.items() if task.on_photos and task.takes_own_recipes]
        if name not in (None, *known):
            raise ValueError(
                f"is no task on photos that your own recipe can have. {nearest(str(name), known)}"
            )
        return name

    @model_validator(mode="after")
    def _data_or_weights(self) -> Self:
        if not (self.data or self.features or self.weights):
            raise ValueError("needs `data` or `features` to train on, or `weights`")
        if self.network and not self.task:
            raise ValueError("`network` needs a `task`")
        return self

    def task_name(self, config: Config) -> str | None:
        return self.task

    def _has_pictures(self, config: Config) -> bool:
        return isinstance(config.datasets.get(self.data or ""), PictureDataset)

    def ignored(self, config: Config) -> dict[str, str]:
        ignored = super().ignored(config)
        if not self.task:
            ignored |= dict.fromkeys(
                [*ViewSettings.model_fields, "export.input"], "it names no `task`"
            )
        if not self.network:
            ignored |= dict.fromkeys(("revision", "stages"), "it names no `network`")
        if self._has_pictures(config):
            return ignored
        reason = "the dataset has no pictures" if self.data else "it has no `data`"
        return ignored | {"image_size": reason, "fit": reason}

    def implementation(self, config: Config) -> str:
        return self.recipe

    def references(self) -> References:
        return References(self.data, self.features, self.teacher, weights=self.weights)

    def needs(self, config: Config) -> dict[str, Need]:
        needs = {}
        if self._has_pictures(config):
            needs["data"] = Need("images", self.data, self.fit, self.image_size)
        elif self.task:
            raise ValueError("a `task` needs `data` with pictures.")
        elif self.data:
            needs["data"] = Need("samples", self.data)
        needs |= self.stored_needs(config)
        needs |= source("pretrained", "hub", self.network, self.revision, setting="network")
        needs |= source("weights", "weights", self.weights) | source("recipe", "code", self.recipe)
        for number, name in enumerate(self.files):
            needs |= source(f"files.{number}", "file", name, setting="files")
        return needs
