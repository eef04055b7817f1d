from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from trainmake.config.augmentation import ViewSettings
from trainmake.config.decide import Decide
from trainmake.config.models import Need, References, TrainingData
from trainmake.config.schema import Config
from trainmake.recipes.finetuning.settings import FineTuningPhase, FineTuningSettings, from_scratch
from trainmake.settings import ConditionalDefaults, is_code
from trainmake.targets.classes import ClassTarget


def _sets_crops(entry: Mapping[str, Any]) -> bool:
    phases = entry.get("phases")
    places = [entry, *(phases if isinstance(phases, list) else ())]
    keys = {"min_crop", "max_crop", "rotation", "train_scale"}
    return any(isinstance(each, Mapping) and keys & each.keys() for each in places)


class ClassifierPhase(FineTuningPhase):
    tuning_keys = ("train_scale", "label_smoothing", "alpha", "temperature", "feature_weight")

    tight_crops: bool | Literal["auto"] = "auto"
    """Train on [small parts](classifiers.md#views) of the photos. `auto` does so where the data shows that any part gives the class."""
    min_crop: float = Field(0.7, gt=0, le=1)
    train_scale: float = Field(1.0, gt=0, le=1)
    """Below 1, this shrinks a pretrained convolutional network's views, which offsets the zoom of tight crops and makes a step cheaper. Less than 0.8 hurts deep networks."""
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    """The share of each label that is spread over all classes."""
    balance: float = Field(0.0, ge=0, le=1)
    """How far to compensate for rare classes. 0 suits accuracy, and 1 suits balanced accuracy."""
    alpha: float = Field(0.5, ge=0, le=1)
    """The labels' share of a labelled photo's loss. The teacher has the rest."""
    temperature: PositiveFloat = 2.0
    """Softens the teacher's and the student's logits."""
    feature_weight: NonNegativeFloat = 1.0
    """The weight of the regression onto `features`."""


class ClassifierSettings(ClassifierPhase, FineTuningSettings):
    recipe_class = "trainmake.recipes.classifier.recipe:Classifier"
    usual_task = "classification"
    phase_type = ClassifierPhase
    extra_files = ("classes.csv", "classes.png", "predictions.csv", "to_label.csv")
    finishing_keys = ("decide",)
    # A new network trains at `image_size`, so its crops must still show most of the photo.
    conditional_defaults = (
        from_scratch(
            lr=4e-3, dropout=0.0, min_crop=0.6, rotation=10.0, balance=0.5, tight_crops=False
        ),
        ConditionalDefaults("with crops of your own", _sets_crops, {"tight_crops": False}),
    )
    export_options = ("input", "outputs")

    teacher: str | None = None
    """A probe or a classifier on the same dataset, whose stored outputs this model learns from."""
    features: str | None = None
    """An entry under `features` on the same dataset, whose vectors this model also learns to predict."""
    decide: Decide | None = None
    """Give the exports a [`decision`](classifiers.md#decisions), by a threshold that is chosen on the val split."""

    @property
    def has_own_body(self) -> bool:
        """Whether the network is a user's, whose features are hidden."""
        return is_code(self.network or "")

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs of the model's exports: the logits, those that are asked for, and those of `decide`."""
        decided = ["decision", *["novelty"] * bool(self.decide.unknown)] if self.decide else []
        return tuple(dict.fromkeys(["logits", *(self.export.outputs or ()), *decided]))

    @model_validator(mode="after")
    def _features_need_a_head(self) -> Self:
        needed = [
            *["features"] * bool(self.features),
            *(set(self.outputs) - {"logits", "decision"}),
        ]
        if needed and self.has_own_body:
            raise ValueError(f"`{min(needed)}` needs the built-in network or a pretrained one")
        return self

    @model_validator(mode="after")
    def _required_decisions_are_made(self) -> Self:
        needed = {"precision", "recall", "cost", "false_alarms", "unknown"}.intersection(
            self.export.require
        )
        if needed and not self.decide:
            raise ValueError(
                f"only a model with `decide` has the `{min(needed)}` that `export.require` names"
            )
        return self

    def fitted_for_exports(self) -> dict[str, Any]:
        return {"novelty": True} if "novelty" in self.outputs else {}

    def ignored(self, config: Config) -> dict[str, str]:
        ignored = super().ignored(config)
        if not self.teacher:
            ignored |= dict.fromkeys(("alpha", "temperature"), "it has no `teacher`")
        elif self.teacher in config.teachers and config.teachers[self.teacher].views:
            reason = f"it replays the views of teachers.{self.teacher}, so set it there"
            ignored |= dict.fromkeys([*ViewSettings.model_fields, "tight_crops"], reason)
        if not self.features:
            ignored["feature_weight"] = "it names no `features`"
        return ignored

    def references(self) -> References:
        return References(data=self.data, features=self.features, teacher=self.teacher)

    def training_data(self) -> TrainingData:
        return TrainingData((ClassTarget.key,), unlabelled=bool(self.teacher or self.features))

    def needs(self, config: Config) -> dict[str, Need]:
        if self.teacher and config.models[self.teacher].task_name(config) != self.usual_task:
            raise ValueError(
                f"its teacher must be a probe or a classifier, and '{self.teacher}' is not."
            )
        return super().needs(config) | self.stored_needs(config)
