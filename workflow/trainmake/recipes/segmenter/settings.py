from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import Field, PositiveInt

from trainmake.config.models import Need, Suggestion, TrainingData
from trainmake.config.schema import Config
from trainmake.recipes.dense.settings import DensePhase, DenseSettings, ImageSize
from trainmake.tables import canvas
from trainmake.tables.index import Item, Layout
from trainmake.targets.masks import MaskTarget
from trainmake.tasks.inspection.classes import defects

_FAR_LARGER = 10
_STEPS_A_PHOTO, _FEWEST_STEPS = 25, 1400
"""A few defects among empty photos are learnt long before the usual number of steps."""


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
    """A dataset of photos with masks or outlines."""
    image_size: ImageSize = 384

    def training_data(self) -> TrainingData:
        return TrainingData((MaskTarget.key,), unlabelled=bool(self.teacher))

    def needs(self, config: Config) -> dict[str, Need]:
        return super().needs(config) | {"masks": Need("masks", self.data, self.image_size)}

    def check_against(self, layout: Layout) -> None:
        if self.decide:
            defects(MaskTarget(layout).class_names, self.decide, cover_the_photo=True)

    def suggestions(
        self,
        items: Sequence[Item],
        layout: Layout,
        photo_sizes: Callable[[], list[tuple[int, int]]],
    ) -> dict[str, Suggestion]:
        target, found = MaskTarget(layout), super().suggestions(items, layout, photo_sizes)
        shown = [target.shows_something(item) for item in items if target.has(item)]
        count = sum(shown)
        steps = max(round(_STEPS_A_PHOTO * count, -2), _FEWEST_STEPS)
        if 0 < 2 * count < len(shown) and steps < self.steps and not self.phases:
            found["steps"] = Suggestion(steps, f"only {count} photos show anything")
        return found

    def data_advice(self, records: Iterable[Mapping[str, Any]]) -> list[str]:
        size = canvas.sides(self.image_size)
        scales = [canvas.scale_of(size, each["size"]) for each in records if MaskTarget.has(each)]
        large = sum(_FAR_LARGER * scale < 1 for scale in scales)
        if 2 * large <= len(scales):
            return []
        return [
            f"{large} of its {len(scales)} photos shrink more than {_FAR_LARGER} times at `image_size: {canvas.recorded(size)}`, "
            "which loses anything small or thin. If that matters, raise it, or set the dataset's `tile`"
        ]
