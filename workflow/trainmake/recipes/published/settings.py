from typing import Any, ClassVar

from pydantic import Field, field_validator

from trainmake.config.models import ExportSettings, ModelSettings, Need, References, source
from trainmake.config.schema import Config
from trainmake.datasets.base import PictureDataset
from trainmake.settings import UserPath
from trainmake.tables.index import TAUGHT
from trainmake.targets.boxes import BoxTarget

CHOICES = "published.json"
"""In a published model's folder, the settings that it runs with."""


class PublishedSettings(ModelSettings):
    """`recipe_class` is a `PublishedModel`. Nothing is trained, scored or exported."""

    only_teaches = True
    data_type = PictureDataset
    network_files = ("model.safetensors", CHOICES)
    memory_mb = 8000
    run_keys: ClassVar[tuple[str, ...]] = ("image_size",)
    """The settings that the model itself reads."""

    data: str
    """The dataset whose photos it answers for."""
    weights: UserPath
    """A [published model](teachers.md), by its Hugging Face name or folder. It is used as it is, to teach."""
    revision: str | None = None
    """A Hugging Face branch, tag or commit. It is resolved once and then kept."""
    export: ExportSettings = ExportSettings(formats=[])

    def references(self) -> References:
        return References(data=self.data, weights=self.weights)

    def needs(self, config: Config) -> dict[str, Need]:
        return source("weights", "hub", self.weights, self.revision)

    def also_wanted(self) -> tuple[str, ...]:
        return TAUGHT, BoxTarget.key


class PublishedDetectorSettings(PublishedSettings):
    recipe_class = "trainmake.recipes.published.detector:PublishedDetector"
    usual_task = "detection"
    run_keys = ("classes", "image_size")

    classes: list[tuple[str, str]] | None = Field(None, min_length=1)
    """The model's classes to keep, or the prompts of a text-prompted one. `{walker: person}` renames one. By default all are kept."""
    image_size: int | None = Field(None, ge=32, le=4096)
    """The shorter side at which a model that takes any size sees a photo. By default it is [near the photo's own](teachers.md#detectors)."""

    @field_validator(
        "classes", mode="before", json_schema_input_type=str | list[str] | dict[str, str] | None
    )
    @classmethod
    def _as_pairs(cls, value: Any) -> Any:
        """Pair each class's own name with the model's. A list keeps their order in a fingerprint."""
        if isinstance(value, dict):
            return list(value.items())
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, list):
            return value
        return [each if isinstance(each, list) else (each, each) for each in names]

    @field_validator("classes")
    @classmethod
    def _each_once(cls, pairs: list[tuple[str, str]] | None) -> list[tuple[str, str]] | None:
        if any(len(set(names)) < len(names) for names in zip(*pairs or (), strict=True)):
            raise ValueError("names a class twice")
        return pairs


class OutlinerSettings(PublishedSettings):
    recipe_class = "trainmake.recipes.published.outliner:Outliner"
    usual_task = "segmentation"

    teacher: str | None = None
    """A detector on the same dataset, whose stored boxes stand in for those of the unlabelled photos."""
    image_size: int = Field(512, ge=32, le=4096)
    """The longer side at which each mask is stored."""

    def references(self) -> References:
        return super().references()._replace(teacher=self.teacher)

    def needs(self, config: Config) -> dict[str, Need]:
        self.stored_needs(config)
        if self.teacher and config.models[self.teacher].recipe != "detector":
            raise ValueError(f"its teacher must be a detector, and '{self.teacher}' is not.")
        return super().needs(config)
