"""Settings of a recipe in a user's file. Planning cannot import that file, so they are generic."""

from typing import Any

from pydantic import Field

from trainmake.config.models import Need, TrainedSettings
from trainmake.config.schema import Config
from trainmake.datasets.base import PictureDataset
from trainmake.settings import Fit


class CustomSettings(TrainedSettings):
    data: str
    """The dataset, of any kind."""
    image_size: int = Field(64, ge=1, le=4096)
    """For pictures: the side of the cached square."""
    fit: Fit = "crop"
    """For pictures: `crop` takes the centre square, and `squash` the whole."""
    recipe_args: dict[str, Any] = {}
    """The recipe's own settings."""

    def ignored(self, config: Config) -> dict[str, str]:
        if isinstance(config.datasets[self.data], PictureDataset):
            return super().ignored(config)
        reason = "the dataset has no pictures"
        return super().ignored(config) | {"image_size": reason, "fit": reason}

    def implementation(self, config: Config) -> str:
        return self.recipe

    def needs(self, config: Config) -> dict[str, Need]:
        pictures = isinstance(config.datasets[self.data], PictureDataset)
        data = (
            Need("images", self.data, self.fit, self.image_size)
            if pictures
            else Need("samples", self.data)
        )
        return {"data": data, "recipe": Need("source", "code", self.recipe)}
