"""The recipes by name."""

from trainmake.config.models import ModelSettings
from trainmake.recipes.anomaly.settings import AnomalySettings
from trainmake.recipes.classifier.settings import ClassifierSettings
from trainmake.recipes.custom.settings import CustomSettings
from trainmake.recipes.detector.settings import DetectorSettings
from trainmake.recipes.distill.settings import DistillSettings
from trainmake.recipes.dloc.settings import DLocSettings
from trainmake.recipes.frames.settings import FramesSettings
from trainmake.recipes.pixtral.settings import PixtralSettings
from trainmake.recipes.probe.settings import ProbeSettings
from trainmake.recipes.published.settings import OutlinerSettings, PublishedDetectorSettings
from trainmake.recipes.regressor.settings import RegressorSettings
from trainmake.recipes.segmenter.settings import SegmenterSettings
from trainmake.recipes.splat.settings import SplatSettings
from trainmake.settings import is_code

RECIPES: dict[str, type[ModelSettings]] = {
    "splat": SplatSettings,
    "probe": ProbeSettings,
    "classifier": ClassifierSettings,
    "regressor": RegressorSettings,
    "detector": DetectorSettings,
    "segmenter": SegmenterSettings,
    "anomaly": AnomalySettings,
    "distill": DistillSettings,
    "dloc": DLocSettings,
    "frames": FramesSettings,
    "pixtral": PixtralSettings,
}
PUBLISHED: dict[str, type[ModelSettings]] = {
    "detector": PublishedDetectorSettings,
    "segmenter": OutlinerSettings,
}
"""What those recipes are when they have `weights`."""


def settings_of(recipe: str, *, has_weights: bool = False) -> type[ModelSettings] | None:
    if has_weights and recipe in PUBLISHED:
        return PUBLISHED[recipe]
    return CustomSettings if is_code(recipe) else RECIPES.get(recipe)
