from pydantic import Field, PositiveFloat, PositiveInt

from trainmake.config.models import ListsSuspects, Need, References
from trainmake.config.schema import Config


class ProbeSettings(ListsSuspects):
    recipe_class = "trainmake.recipes.probe.recipe:Probe"
    usual_task = "classification"
    extra_files = ("classes.csv", "classes.png", "predictions.csv", "suspects.csv", "to_label.csv")
    tuning_keys = ("penalties", "top_k", "folds")
    export_options = ("input",)

    features: str
    """An entry under `features`."""
    penalties: list[PositiveFloat] = Field([10.0, 1.0, 0.1, 0.01, 0.001, 0.0001], min_length=1)
    """The L2 penalties, on the mean loss, that cross-validation chooses from."""
    top_k: PositiveInt | None = None
    """Let each class use only its k most useful channels."""
    folds: int = Field(3, ge=2)
    """Folds of the cross-validation."""

    def references(self) -> References:
        return References(features=self.features)

    def image_needs(self, config: Config) -> dict[str, Need]:
        return config.features[self.features].backbone_needs()

    def needs(self, config: Config) -> dict[str, Need]:
        return {"features": Need("features", self.features)}
