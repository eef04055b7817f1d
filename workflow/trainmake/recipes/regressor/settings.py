from pydantic import Field

from trainmake.config.models import TrainingData
from trainmake.recipes.finetuning.settings import FineTuningPhase, FineTuningSettings, from_scratch
from trainmake.targets.values import ValueTarget


class RegressorPhase(FineTuningPhase):
    """A count, a size or a small defect changes with the crop, so a view shows nearly the whole photo."""

    min_crop: float = Field(0.9, gt=0, le=1)
    dropout: float = Field(0.0, ge=0, lt=1)


class RegressorSettings(RegressorPhase, FineTuningSettings):
    recipe_class = "trainmake.recipes.regressor.recipe:Regressor"
    usual_task = "regression"
    phase_type = RegressorPhase
    extra_files = ("predictions.csv", "to_label.csv")
    conditional_defaults = (from_scratch(lr=4e-3),)

    data: str
    """An `images` dataset whose manifest has `value` columns."""

    def training_data(self) -> TrainingData:
        return TrainingData((ValueTarget.key,), unlabelled=False)
