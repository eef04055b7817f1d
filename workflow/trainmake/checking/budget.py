"""Choosing a model's steps so that its whole run takes about a given time."""

from typing import Any

from trainmake import console
from trainmake.config.models import TrainedSettings
from trainmake.errors import UserError

_FEWEST_STEPS = 20


def steps_within(name: str, model: TrainedSettings, cost: dict[str, Any], minutes: float) -> int:
    """Scale the model's steps, given its estimate at its present ones."""
    step = cost["training_seconds"] / model.steps
    rest = cost["seconds"] - cost["training_seconds"]
    steps = (60 * minutes - rest) / step
    if steps < _FEWEST_STEPS:
        raise UserError(
            f"--minutes: {name} needs about {console.duration(rest + _FEWEST_STEPS * step)} for its caches, "
            f"its exports and {_FEWEST_STEPS} steps. Allow more, or lower its `image_size`."
        )
    return int(float(f"{steps:.2g}"))
