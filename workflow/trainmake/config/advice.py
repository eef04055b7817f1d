"""Warnings about a config that is valid, but does not do what it seems to say."""

from collections.abc import Iterator

from trainmake.config.augmentation import ViewSettings
from trainmake.config.schema import Config
from trainmake.settings import is_code


def ignored_settings(config: Config) -> Iterator[str]:
    """Yield a warning for each key that the user wrote and that has no effect."""
    for name, features in config.features.items():
        if features.weights and not is_code(features.backbone):
            yield f"features.{name}.weights has no effect: a Hugging Face backbone has its own."
    for name, teacher in config.teachers.items():
        for key in teacher.model_fields_set & {"top_k", *ViewSettings.model_fields}:
            if not teacher.views:
                yield f"teachers.{name}.{key} has no effect: `views` is 0."
    for name, model in config.models.items():
        values = model.model_dump()
        defaults = model.implied_defaults(values)
        changed = {key for key in values if key not in defaults or values[key] != defaults[key]}
        written = model.model_fields_set & changed
        written |= {f"export.{key}" for key in model.export.model_fields_set}
        for key, reason in model.ignored(config).items():
            if key in written:
                yield f"models.{name}.{key} has no effect: {reason}."
