"""Choosing a detector's recipe by its `network`, whose kind is known only once it has been downloaded."""

from trainmake.artifact import files
from trainmake.recipes.base import Context
from trainmake.recipes.detector.recipe import Detector


def recipe_for(context: Context) -> Detector:
    with context.opened("pretrained") as folder:
        config = files.read_json(folder / "config.json") if folder.is_dir() else None
    if not isinstance(config, dict) or "pretrained_cfg" in config:
        return Detector(context)
    from trainmake.recipes.detector.queries import QueryDetector  # transformers is slow to import

    return QueryDetector(context)
