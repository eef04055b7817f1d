from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from trainmake.config.models import ListsSuspects, MayListUnlabelled, Need
from trainmake.config.schema import Config
from trainmake.settings import NEW


class ProbeSettings(ListsSuspects, MayListUnlabelled):
    recipe_class = "trainmake.recipes.probe.recipe:Probe"
    usual_task = "classification"
    extra_files = ("classes.csv", "classes.png")
    export_options = ("input",)

    features: str
    """An entry under `features`."""
    penalties: list[PositiveFloat] = Field([10.0, 1.0, 0.1, 0.01, 0.001, 0.0001], min_length=1)
    """The L2 penalties, on the mean loss, that cross-validation chooses from."""
    top_k: PositiveInt | None = None
    """Let each class use only its k most useful channels."""
    folds: int = Field(3, ge=2)
    """Folds of the cross-validation."""
    calibrate: Annotated[bool, NEW] = False
    """Scale the logits so that confidence matches accuracy on the val split."""

    def published_files(self) -> tuple[str, ...]:
        # The first release wrote neither file, and only a calibrated probe is sure to be newer.
        return (*super().published_files(), *("predictions.csv", "suspects.csv") * self.calibrate)

    def image_needs(self, config: Config) -> dict[str, Need]:
        return config.features[self.features].backbone_needs()

    def dataset(self, config: Config) -> str:
        return config.features[self.features].data

    def needs(self, config: Config) -> dict[str, Need]:
        return {"features": Need("features", self.features)}
