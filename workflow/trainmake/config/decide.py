"""What a classifier's decision is meant to achieve."""

from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from trainmake.settings import Settings


class Costs(Settings):
    missed: PositiveFloat
    """The cost of a photo of the class that is not flagged."""
    false_alarm: PositiveFloat = 1.0
    """The cost of flagging a photo of another class."""


class Decide(Settings):
    positive: str | None = None
    """The class to flag, such as `defect`. Leave it out where a photo can have several labels."""
    recall: float | None = Field(None, gt=0, le=1)
    """The share of that class's photos to flag."""
    costs: Costs | None = None
    """`missed` and `false_alarm`: the threshold is the one that costs least. With neither this nor `recall`, it has the best F1."""
    unknown: float | None = Field(None, gt=0, lt=1)
    """The share of val photos, the least like the training photos, whose decision is -1."""

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if self.recall and self.costs:
            raise ValueError("a threshold can follow `recall` or `costs`, so keep one of them")
        return self
