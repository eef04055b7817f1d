from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt

from trainmake.config.models import ModelSettings, Need
from trainmake.config.schema import Config


class ProbeSettings(ModelSettings):
    extra_files = ("classes.csv", "classes.png")
    captions = {"classes": "Each class on held-out images"}

    features: str
    """An entry under `features`."""
    penalties: list[PositiveFloat] = Field([10.0, 1.0, 0.1, 0.01, 0.001, 0.0001], min_length=1)
    """The L2 penalties, on the mean loss, that cross-validation chooses from."""
    top_k: PositiveInt | None = None
    """Let each class use only its k most useful channels."""
    folds: int = Field(3, ge=2)
    """Folds of the cross-validation."""

    @classmethod
    def predictor(cls, metadata: Mapping[str, Any]) -> str:
        return "trainmake.recipes.probe.predictor:ClassPredictor"

    def implementation(self, config: Config) -> str:
        return "trainmake.recipes.probe.recipe:Probe"

    def dataset(self, config: Config) -> str:
        return config.features[self.features].data

    def classifies(self, config: Config) -> bool:
        return True

    def needs(self, config: Config) -> dict[str, Need]:
        return {"features": Need("features", self.features)}
