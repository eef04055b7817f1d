"""One photo's annotations as its file has them, before they are compared with the photo."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trainmake.decoders.outlines import Part
from trainmake.errors import UserError
from trainmake.tables.boxes import Standing

MOST_BOXES = 10_000
"""The limit on one photo's boxes."""
Corners = tuple[float, float, float, float]
Outline = Sequence[Part | None]
"""None stands for a part that cannot be drawn, such as a polygon of two points."""


class WrittenBox(NamedTuple):
    label: Any
    """The id of its class."""
    corners: Corners
    standing: Standing
    place: int
    outline: Outline | None = None


@dataclass
class Sheet:
    file: str
    place_format: str = "line {}"
    """How a message names a place in the file, given its number."""
    size: tuple[float, float] | None = None
    """The photo's width and height, if the file records them."""
    in_fractions: bool = False
    """Whether the corners are fractions of the photo's sides, and not pixels."""
    photo: str = ""
    """The name that the file gives its photo, if any."""
    boxes: list[WrittenBox] = field(default_factory=list)
    unscored: list[Part | None] = field(default_factory=list)
    """Outlines of the regions that a mask leaves out."""
    unusable: list[str] = field(default_factory=list)

    def where(self, place: int) -> str:
        return f"{self.file}, {self.place_format.format(place)}"

    def reject(self, place: int, reason: str) -> None:
        self.unusable.append(f"{self.where(place)}: {reason}")

    def add(
        self,
        label: Any,
        corners: Corners | None,
        place: int,
        standing: Standing = Standing.ORDINARY,
        outline: Outline | None = None,
    ) -> None:
        if label == "":
            self.reject(place, "it has no class")
        elif corners is None:
            self.reject(place, "its corners are missing, or are no numbers")
        else:
            self.boxes.append(WrittenBox(label, corners, standing, place, outline))


def refuse_too_many(count: int, file: object) -> None:
    if count > MOST_BOXES:
        raise UserError(
            f"{file} has more than {MOST_BOXES:,} boxes on one photo, which is the limit. Cut the photo into tiles."
        )


def numbers(values: Iterable[Any]) -> list[float] | None:
    """Return the values as finite numbers, reading a decimal comma too, or None if any is no number."""
    try:
        found = [float(v.replace(",", ".") if isinstance(v, str) else v) for v in values]
    except (TypeError, ValueError, OverflowError):
        return None
    return found if all(map(math.isfinite, found)) else None


def extent(coordinates: Sequence[float] | None) -> Corners | None:
    """Return the box around the points x0, y0, x1, y1 and so on, or None unless there are at least two."""
    if coordinates is None or len(coordinates) < 4 or len(coordinates) % 2:
        return None
    across, down = coordinates[0::2], coordinates[1::2]
    return min(across), min(down), max(across), max(down)


def recorded_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return a photo's recorded size, or None for the zeros and blanks that some tools write."""
    sides = numbers([width, height])
    return (sides[0], sides[1]) if sides and min(sides) > 0 else None
