from collections.abc import Callable, Sequence
from typing import Annotated, Any

from pydantic import Field, PositiveInt, field_validator

from trainmake.config.decide import Decide
from trainmake.config.models import (
    ListsSuspects,
    Need,
    PublishedNetwork,
    References,
    Suggestion,
    TrainingData,
    source,
)
from trainmake.config.schema import Config
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.lines import line
from trainmake.datasets.names import places_among, tidied
from trainmake.errors import UserError, examples, nearest
from trainmake.recipes.anomaly import sizing
from trainmake.settings import UserPath, is_code, sizes
from trainmake.tables import canvas
from trainmake.tables.index import Item, Layout
from trainmake.targets.classes import ClassTarget
from trainmake.tasks.anomaly import condition

_USUAL_FALSE_ALARMS = 0.05


class AnomalySettings(PublishedNetwork, ListsSuspects):
    recipe_class = "trainmake.recipes.anomaly.recipe:AnomalyRecipe"
    usual_task = "anomaly"
    data_type = PictureDataset
    extra_files = ("decisions.csv", "suspects.csv")
    export_options = ("input",)
    tuning_keys = ("memory",)

    data: str
    """A dataset of good photos. Any labelled defects and masks only score the model."""
    normal: list[str] = []
    """The class or classes of the good photos. By default it is one with a name such as `good` or `ok`, and without that every photo is good."""
    network: UserPath = "timm/mobilenetv3_large_100.ra_in1k"
    """A timm or transformers network, by its Hugging Face name or folder."""
    image_size: Annotated[
        int | tuple[int, int] | None, sizes(sizing.SMALLEST, sizing.LARGEST, sizing.STEP)
    ] = None
    """The side or the `[width, height]` that photos are squashed to. By default it has 100,000 pixels, in the photos' shape."""
    memory: PositiveInt = Field(4096, le=32_768)
    """How many good patches the model keeps."""
    decide: Decide = Decide(false_alarms=_USUAL_FALSE_ALARMS)
    """What [the threshold](inspection.md#the-threshold) is to achieve."""

    @field_validator("normal", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [] if value is None else [value]

    @field_validator("normal")
    @classmethod
    def _as_a_table_has_them(cls, names: list[str]) -> list[str]:
        """A manifest's 0.0 is the class 0."""
        return list(map(tidied, names))

    @field_validator("network")
    @classmethod
    def _is_published(cls, network: str) -> str:
        if is_code(network):
            raise ValueError("needs a timm or transformers network, and not a factory")
        return network

    @field_validator("decide")
    @classmethod
    def _with_a_goal(cls, goal: Decide) -> Decide:
        if goal.positive or goal.unknown:
            raise ValueError(
                "an anomaly model has no `positive` or `unknown`. It flags all that is not `normal`"
            )
        return goal if goal.has_goal else Decide(false_alarms=_USUAL_FALSE_ALARMS)

    def references(self) -> References:
        return References(data=self.data)

    def pretrained_needs(self) -> dict[str, Need]:
        return source("pretrained", "hub", self.network, self.revision, setting="network")

    def needs(self, config: Config) -> dict[str, Need]:
        return {"data": Need("patches")} | self.pretrained_needs()

    def training_data(self) -> TrainingData:
        return TrainingData((ClassTarget.key,), unlabelled=True, chosen=self._good_items)

    def _good_items(self, items: list[Item], layout: Layout) -> list[Item]:
        normal = condition.normal_classes(layout, self.normal)
        found = condition.conditions(condition.with_marks(items, layout), layout, normal)
        return [
            item for item, is_defective in zip(items, found, strict=True) if is_defective is False
        ]

    def check_against(self, layout: Layout) -> None:
        names = ClassTarget(layout).class_names
        for name, place in zip(self.normal, places_among(names, self.normal, -1), strict=True):
            if place < 0 and names:
                raise UserError(
                    f"normal: datasets.{self.data} has no class '{name}'. {nearest(name, names)}"
                )

    def suggestions(
        self,
        items: Sequence[Item],
        layout: Layout,
        photo_sizes: Callable[[], list[tuple[int, int]]],
    ) -> dict[str, Suggestion]:
        size = canvas.recorded(sizing.suitable_sides(photo_sizes()))
        found = {"image_size": Suggestion(size, "it suits the photos' shape")}
        normal, names = (
            condition.normal_classes(layout, self.normal),
            ClassTarget(layout).class_names,
        )
        if normal:
            count = len(self._good_items(list(items), layout))
            found["normal"] = Suggestion(
                normal if len(normal) > 1 else normal[0], f"{count} good photos"
            )
        elif len(names) > 1 and not layout.get("has_boxes"):
            raise UserError(
                f"the photos have the classes {examples(names, 6)}. Name the good one under the model, as in "
                f"{line('normal', names[0])}, or list them all if every photo is good."
            )
        return found
