from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import Field, PositiveInt

from trainmake.config.models import Need, TrainingData
from trainmake.config.schema import Config
from trainmake.recipes.dense.settings import LARGEST, DensePhase, DenseSettings
from trainmake.targets.masks import MaskTarget

_FAR_LARGER = 10


class SegmenterPhase(DensePhase):
    steps: int = Field(3200, ge=1, le=100_000_000)
    batch: PositiveInt = 8
    optimiser: Literal["adamw", "muon"] = "muon"
    val_steps: PositiveInt = 1000


class SegmenterSettings(SegmenterPhase, DenseSettings):
    recipe_class = "trainmake.recipes.segmenter.recipe:Segmenter"
    usual_task = "segmentation"
    phase_type = SegmenterPhase
    extra_files = ("classes.csv", "predictions.csv", "to_label.csv")

    data: str
    """An `images` dataset with masks, or a `coco`, `yolo` or `labelme` one with outlines."""
    image_size: int = Field(384, ge=32, le=LARGEST, multiple_of=32)

    def training_data(self) -> TrainingData:
        return TrainingData((MaskTarget.key,), unlabelled=False)

    def needs(self, config: Config) -> dict[str, Need]:
        return super().needs(config) | {"masks": Need("masks", self.data, self.image_size)}

    def data_advice(self, records: Iterable[Mapping[str, Any]]) -> list[str]:
        sides = [max(record["size"]) for record in records if MaskTarget.has(record)]
        large = sum(side > _FAR_LARGER * self.image_size for side in sides)
        if 2 * large <= len(sides):
            return []
        return [
            f"{large} of its {len(sides)} photos shrink more than {_FAR_LARGER} times at `image_size: {self.image_size}`, "
            "which loses anything small or thin. If that matters, raise it, or set the dataset's `tile`"
        ]
