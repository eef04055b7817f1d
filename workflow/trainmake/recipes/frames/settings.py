from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt

from trainmake.config.models import Need, OwnNetwork, Phase, References, TrainedSettings
from trainmake.config.schema import Config
from trainmake.datasets.frames.settings import Frames


class FramesPhase(Phase):
    tuning_keys = ("downscale", "edge_weight")

    batch: PositiveInt = 6
    weight_decay: float = Field(1e-5, ge=0)
    clip_norm: PositiveFloat | None = 1.0
    val_steps: PositiveInt = 600
    downscale: int | None = Field(None, ge=1, le=8)
    """Average hints and frames over blocks of this side: by default 2 in the first of several phases, else 1."""
    edge_weight: float = Field(0.25, ge=0)
    """The weight of the edge term in the loss."""


class FramesSettings(FramesPhase, OwnNetwork, TrainedSettings):
    recipe_class = "trainmake.recipes.frames.recipe:FrameGenerator"
    usual_task = "generation"
    phase_type = FramesPhase
    data_type = Frames
    memory_mb = 8000

    data: str
    """A `frames` dataset."""
    width: int = Field(32, ge=4, le=512)
    """The network's channels."""
    blocks: int = Field(3, ge=1, le=64)
    """The network's residual blocks."""

    def phase_values(self) -> list[dict[str, Any]]:
        phases = super().phase_values()
        for number, phase in enumerate(phases):
            if phase["downscale"] is None:
                phase["downscale"] = 2 if number == 0 and len(phases) > 1 else 1
        return phases

    def ignored(self, config: Config) -> dict[str, str]:
        return super().ignored(config) | self.unused_by_network("width", "blocks")

    def references(self) -> References:
        return References(data=self.data, weights=self.weights)

    def needs(self, config: Config) -> dict[str, Need]:
        return {"data": Need("samples", self.data), **self.own_needs()}
