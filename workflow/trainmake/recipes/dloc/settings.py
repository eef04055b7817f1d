from pydantic import Field, PositiveFloat

from trainmake.config.models import Need, OwnNetwork, Phase, References, TrainedSettings
from trainmake.config.schema import Config
from trainmake.datasets.dloc.settings import DLocMaps


class DLocPhase(Phase):
    tuning_keys = ("sparsity",)

    weight_decay: float = Field(1e-5, ge=0)
    clip_norm: PositiveFloat | None = None
    sparsity: float = Field(5e-4, ge=0)
    """The weight of the location map's mean in the loss."""


class DLocSettings(DLocPhase, OwnNetwork, TrainedSettings):
    recipe_class = "trainmake.recipes.dloc.recipe:DLoc"
    usual_task = "localisation"
    phase_type = DLocPhase
    data_type = DLocMaps
    memory_mb = 16000

    data: str
    """A `dloc` dataset."""
    width: int = Field(64, ge=1, le=512)
    """The first layer's channels. With `weights` or `init_from`, the weights set the width."""
    epoch: str = "best"
    """Which epoch's files to take from a folder of weights."""

    def ignored(self, config: Config) -> dict[str, str]:
        ignored = super().ignored(config) | self.unused_by_network("width")
        if self.weights or self.init_from:
            return {"width": "the given weights have their own"} | ignored
        return ignored | {"epoch": "there is no folder of weights to choose from"}

    def references(self) -> References:
        return References(data=self.data, weights=self.weights)

    def needs(self, config: Config) -> dict[str, Need]:
        return {"data": Need("samples", self.data), **self.own_needs()}
