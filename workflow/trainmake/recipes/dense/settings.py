from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from trainmake.config.decide import Decide
from trainmake.config.models import Need, Phase, References, Suggestion
from trainmake.config.schema import Config
from trainmake.recipes.dense import sizing
from trainmake.recipes.finetuning.settings import BodyPhase, BodySettings
from trainmake.settings import UserPath, is_code, sizes
from trainmake.tables import canvas
from trainmake.tables.index import Item, Layout
from trainmake.tasks.registry import DECISION_SCORES

LARGEST = 2048
ImageSize = Annotated[int | tuple[int, int], sizes(32, LARGEST, 32)]


class DensePhase(BodyPhase):
    tuning_keys: ClassVar[tuple[str, ...]] = ("optimiser", "average")

    steps: int = Field(1500, ge=1, le=100_000_000)
    batch: PositiveInt = 16
    head_lr_scale: PositiveFloat = 14.0
    """The new layers learn at this multiple of the rate."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """[`muon`](segmenters.md#training) takes longer for a step. It has helped segmenters, and not a detector."""
    val_steps: PositiveInt = 500
    train_size: int = Field(224, ge=32, le=LARGEST, multiple_of=32)
    """The side of the training views. A view is a part of a photo at about the scale of `image_size`, so a smaller one is cheaper."""
    zoom: float = Field(1.5, ge=1, le=8)
    """Enlarge or shrink each view by up to this factor."""
    flips: bool | Literal["auto"] = "auto"
    """Mirror half of the views. `auto` does so only where [the data shows](classifiers.md#views) that it is harmless."""
    colour_jitter: float = Field(0.3, ge=0, lt=1)
    """Scale each view's brightness, contrast and saturation by up to this share."""
    average: float = Field(0.1, ge=0, le=1)
    """The model is a moving average of the weights over about this share of the last phase's steps. 0 takes the last weights."""


class DenseSettings(DensePhase, BodySettings):
    phase_type: ClassVar[type[Phase]] = DensePhase
    finishing_keys: ClassVar[tuple[str, ...]] = ("decide",)

    teacher: str | None = None
    """A model of the same recipe and dataset, whose stored answers [stand in for the labels](teachers.md) of the photos that have none."""
    network: UserPath = "timm/efficientnet_lite0.ra_in1k"
    """A timm network, by its Hugging Face name or folder. For a detector it may also be [one of transformers' detectors](detectors.md#starting-from-a-published-detector)."""
    image_size: ImageSize = 416
    """Photos are scaled to fit a square of this side, or a `[width, height]`. `trainmake use` writes one that [suits the photos](detectors.md#the-size)."""
    width: int = Field(64, ge=8, le=512)
    """The channels of the feature pyramid and of the head."""
    decide: Decide | None = None
    """Give the exports a `score` and a `decision` that [pass or fail the whole photo](inspection.md#with-labelled-defects)."""

    @model_validator(mode="after")
    def _is_published(self) -> Self:
        if is_code(self.network):
            raise ValueError(
                f"a {self.recipe}'s `network` must be a published one, and not a factory"
            )
        return self

    @model_validator(mode="after")
    def _decides_as_it_can(self) -> Self:
        if self.decide and self.decide.unknown:
            raise ValueError("only a classifier has `decide.unknown`")
        needed = DECISION_SCORES.keys() & self.export.require
        if needed and not self.decide:
            raise ValueError(
                f"only a model with `decide` has the `{min(needed)}` that `export.require` names"
            )
        return self

    def suggestions(
        self,
        items: Sequence[Item],
        layout: Layout,
        photo_sizes: Callable[[], list[tuple[int, int]]],
    ) -> dict[str, Suggestion]:
        sized = [item for item in items if "size" in item]
        if not sized or "tile" in layout:
            return {}
        size = sizing.suitable_sides(sized, max(canvas.sides(self.image_size)), self.train_size)
        return {
            "image_size": Suggestion(
                canvas.recorded(size), "it suits the photos' shape and their objects"
            )
        }

    def references(self) -> References:
        return References(data=self.data, teacher=self.teacher)

    def needs(self, config: Config) -> dict[str, Need]:
        if self.teacher and config.models[self.teacher].recipe != self.recipe:
            raise ValueError(f"its teacher must be a {self.recipe}, and '{self.teacher}' is not.")
        data = {"data": Need("images", self.data, "pad", self.image_size)}
        return data | self.pretrained_needs() | self.stored_needs(config)
