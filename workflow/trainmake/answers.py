"""What a file that `trainmake.load` opened gives for one input. These classes are public."""

import dataclasses
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True, eq=False)
class Answer:
    outputs: dict[str, NDArray[Any]] = field(repr=False)
    """The file's own outputs by name, without their batch axis."""

    def as_json(self) -> dict[str, Any]:
        """Return everything but the arrays, as plain lists and dictionaries."""
        values = dataclasses.asdict(dataclasses.replace(self, outputs={}))
        return {k: v for k, v in values.items() if k != "outputs" and not isinstance(v, np.ndarray)}


@dataclass(frozen=True, kw_only=True, eq=False)
class Classified(Answer):
    label: str
    """The likeliest class."""
    confidence: float
    """The chance of that class."""
    decision: list[str]
    """The classes to act on: those of the file's `decision`, or else the likeliest, or all that are likely where a photo can have several."""
    unknown: bool
    """Whether the file finds the photo unlike its training photos. `decision` is then empty."""
    novelty: float | None
    chances: dict[str, float] = field(repr=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Measured(Answer):
    values: dict[str, float]


@dataclass(frozen=True, kw_only=True, eq=False)
class Judged(Answer):
    score: float | None = None
    """How defective the photo looks, if the file passes or fails photos."""
    rejected: bool | None = None
    """Whether that score reaches the file's threshold."""

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in super().as_json().items() if value is not None}


@dataclass(frozen=True, kw_only=True, eq=False)
class Inspected(Judged):
    heatmap: NDArray[np.float32] = field(repr=False)
    """(h,w) over the whole photo: how unlike the good photos each place is, in the unit of `score`."""


@dataclass(frozen=True, kw_only=True)
class Box:
    """A thing's class and place, in the upright photo's own pixels."""

    label: str
    score: float
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Detected(Judged):
    boxes: list[Box]
    """The boxes that reach the score threshold, the best first."""

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(box.label for box in self.boxes))

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"counts": self.counts}


@dataclass(frozen=True, kw_only=True)
class TrackedBox(Box):
    id: int
    """The same for one thing in every frame. Ids count from 1."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Tracked(Detected):
    boxes: list[TrackedBox]  # type: ignore[assignment]
    """The things that are being followed. A box may score under the threshold if it continues a track."""
    crossings: dict[str, int]
    """The `forward` and the `back` crossings of the line so far."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Segmented(Judged):
    mask: NDArray[np.uint8] = field(repr=False)
    """(H,W) at the upright photo's own size. Each pixel is a place in the file's `classes`."""
    areas: dict[str, int]
    """Each class's number of pixels, in that order."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Located(Answer):
    """A place in metres, from the dataset's origin, or from the map's first cell if it has none."""

    x: float
    y: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Drawn(Answer):
    picture: NDArray[np.uint8] = field(repr=False)
    """(H,W,3) RGB."""
