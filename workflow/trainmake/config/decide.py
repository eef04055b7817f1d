"""What a model's decision is meant to achieve."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, model_validator

from trainmake.settings import Settings


class Costs(Settings):
    missed: PositiveFloat
    """The cost of a photo of the class that is not flagged."""
    false_alarm: PositiveFloat = 1.0
    """The cost of flagging a photo of another class."""


class Decide(Settings):
    positive: str | None = None
    """The class to flag, such as `defect`. Without it, a segmenter or a detector flags any class. Leave it out where a photo can have several labels."""
    recall: float | None = Field(None, gt=0, le=1)
    """The share of that class's photos to flag."""
    false_alarms: float | None = Field(None, gt=0, lt=1)
    """The share of the other photos that may be flagged."""
    costs: Costs | None = None
    """`missed` and `false_alarm`: the threshold is the one that costs least. With no goal it has the best F1, or for an anomaly model 5% of false alarms."""
    unknown: float | None = Field(None, gt=0, lt=1)
    """For a classifier: the share of val photos, the least like the training photos, whose decision is -1."""

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if sum(map(bool, (self.recall, self.false_alarms, self.costs))) > 1:
            raise ValueError(
                "a threshold can follow `recall`, `false_alarms` or `costs`, so keep one of them"
            )
        return self

    @property
    def has_goal(self) -> bool:
        return bool(self.recall or self.false_alarms or self.costs)

    def recorded(self) -> dict[str, Any]:
        """Return the keys that are set, as an export's metadata holds them."""
        return self.model_dump(exclude_none=True)
