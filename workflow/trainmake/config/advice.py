"""Warnings about a config that is valid, but does not do what it seems to say."""

from collections.abc import Iterator

from trainmake.config import editions
from trainmake.config.schema import Config


def ignored_settings(config: Config) -> Iterator[str]:
    """A sentence for each key that the user wrote and that has no effect."""
    for name, model in config.models.items():
        values = model.model_dump()
        defaults = editions.defaults(config.edition, f"models.{model.recipe}", values)
        written = {
            key
            for key in model.model_fields_set
            if key not in defaults or values[key] != defaults[key]
        }
        written |= {f"export.{key}" for key in model.export.model_fields_set}
        for key, reason in model.ignored(config).items():
            if key in written:
                yield f"models.{name}.{key} has no effect: {reason}."
