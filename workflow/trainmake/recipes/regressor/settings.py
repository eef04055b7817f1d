from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from trainmake.config.schema import Config
from trainmake.recipes.finetuning.settings import FineTuningPhase, FineTuningSettings
from trainmake.settings import NEW


class RegressorPhase(FineTuningPhase):
    """A count, a size or a small defect changes with the crop, so a view shows nearly the whole photo."""

    min_crop: float = Field(0.9, gt=0, le=1)
    """The least share of a photo's area that a view shows."""
    max_crop: float = Field(1.0, gt=0, le=1)
    """The greatest share of a photo's area that a view shows."""
    rotation: float = Field(0.0, ge=0, le=180)
    """Turn each view by up to this many degrees."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of the head's inputs that each step drops."""
    train_size: int | None = Field(None, ge=8, le=1024)
    """The side in pixels of the training views. By default it is `image_size`."""
    train_scale: Annotated[float, NEW] = Field(0.8, gt=0, le=1)
    """A regressor ignores this."""


class RegressorSettings(RegressorPhase, FineTuningSettings):
    recipe_class = "trainmake.recipes.regressor.recipe:Regressor"
    usual_task = "regression"
    phase_type = RegressorPhase
    extra_files = ("predictions.csv", "to_label.csv")

    data: str
    """An `images` dataset whose manifest has `value` columns."""

    @classmethod
    def implied_defaults(cls, entry: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in super().implied_defaults(entry).items() if key == "lr"}

    def ignored(self, config: Config) -> dict[str, str]:
        return super().ignored(config) | {
            "train_scale": "a regressor's views are as large as `train_size`"
        }
