"""Settings of a recipe in a user's file. Planning cannot import that file, so they are generic."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from trainmake.config.models import Need, TrainedSettings
from trainmake.config.schema import Config
from trainmake.datasets.base import PictureDataset
from trainmake.settings import NEW, Fit, UserPath


class CustomSettings(TrainedSettings):
    data: str | None = None
    """The dataset, of any kind. With `features` or `weights` it is optional."""
    image_size: int = Field(64, ge=1, le=4096)
    """For pictures: the side of the cached square."""
    fit: Fit = "crop"
    """For pictures: `crop` takes the centre square, and `squash` the whole."""
    recipe_args: dict[str, Any] = {}
    """The recipe's own settings."""
    features: Annotated[str | None, NEW] = None
    """An entry under `features`, whose vectors join each batch as `pooled`."""
    teacher: Annotated[str | None, NEW] = None
    """A model on the same dataset, whose stored outputs join each batch as `outputs`."""
    weights: Annotated[UserPath | None, NEW] = None
    """Finished weights to export as they are. Nothing is trained."""
    files: Annotated[list[UserPath], NEW] = []
    """Files and folders that the recipe opens, so that they are in the fingerprint."""

    @model_validator(mode="after")
    def _data_or_weights(self) -> Self:
        if not (self.data or self.features or self.weights):
            raise ValueError("needs `data` or `features` to train on, or `weights`")
        return self

    def _has_pictures(self, config: Config) -> bool:
        return isinstance(config.datasets.get(self.data or ""), PictureDataset)

    def ignored(self, config: Config) -> dict[str, str]:
        if self._has_pictures(config):
            return super().ignored(config)
        reason = "the dataset has no pictures" if self.data else "it has no `data`"
        return super().ignored(config) | {"image_size": reason, "fit": reason}

    def export_revision(self, config: Config) -> int:
        # The first release recorded a photo's preprocessing without checking that it was true.
        return 2 if self._has_pictures(config) else 1

    def implementation(self, config: Config) -> str:
        return self.recipe

    def dataset(self, config: Config) -> str | None:
        return self.data or (config.features[self.features].data if self.features else None)

    def needs(self, config: Config) -> dict[str, Need]:
        needs = {}
        if self._has_pictures(config):
            needs["data"] = Need("images", self.data, self.fit, self.image_size)
        elif self.data:
            needs["data"] = Need("samples", self.data)
        needs |= self.stored_needs(config, self.features, self.teacher)
        if self.weights:
            needs["weights"] = Need("source", "weights", self.weights)
        files = {
            f"files.{n}": Need("source", "file", name, setting="files")
            for n, name in enumerate(self.files)
        }
        return needs | {"recipe": Need("source", "code", self.recipe)} | files
