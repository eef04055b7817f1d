"""One photo's annotations as its file has them, before they are compared with the photo."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from trainmake.datasets.forms.settings import BoxFormat
from trainmake.decoders import outlines
from trainmake.decoders.outlines import Part
from trainmake.errors import UserError
from trainmake.tables.boxes import Standing

MOST_BOXES = 10_000
"""The limit on one photo's boxes."""
_ELLIPSE_POINTS = 96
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
    written: Sequence[float] | None = None
    """The four numbers in the file, if the box was given so."""
    area: float | None = None
    """The area that the file gives it."""


@dataclass
class Sheet:
    file: str
    place_format: str = "line {}"
    """How a message names a place in the file, given its number."""
    size: tuple[float, float] | None = None
    """The photo's width and height, if the file records them."""
    in_fractions: bool = False
    """Whether the corners are fractions of the photo's sides, and not pixels."""
    is_upright: bool = False
    """Whether the tool is known to draw on the upright photo, whatever `size` it records."""
    box_format: BoxFormat = "xyxy"
    photo: str = ""
    """The name that the file gives its photo, if any."""
    frame: int | None = None
    """For a video or a sequence, the frame's number as it is written."""
    id: int | str | None = None
    """The id that COCO gives the photo."""
    is_finished: bool = False
    """Whether the tool records that the photo has been dealt with, even if it has no annotation."""
    boxes: list[WrittenBox] = field(default_factory=list)
    tags: list[Any] = field(default_factory=list)
    """The classes that the photo as a whole has been given."""
    unscored: list[Part | None] = field(default_factory=list)
    """Outlines of the regions that a mask leaves out."""
    unusable: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """The type of each shape that has no area, such as a point."""
    oddities: list[tuple[str, int]] = field(default_factory=list)
    """What is unusual about some of its places, for its form's own review."""

    @property
    def is_blank(self) -> bool:
        return not (self.boxes or self.tags or self.unscored or self.unusable or self.is_finished)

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
        written: Sequence[float] | None = None,
        area: float | None = None,
    ) -> None:
        refuse_too_many(len(self.boxes) + len(self.unusable) + 1, self.file)
        if label == "":
            self.reject(place, "it has no class")
        elif corners is None:
            self.reject(place, "its corners are missing, or are no numbers")
        else:
            self.boxes.append(WrittenBox(label, corners, standing, place, outline, written, area))

    def add_box(
        self, label: Any, values: Iterable[Any], place: int, standing: Standing = Standing.ORDINARY
    ) -> None:
        """Add a box that is given as four numbers in the sheet's `box_format`."""
        written = numbers(values)
        self.add(
            label, extent(as_corners(written, self.box_format)), place, standing, None, written
        )

    def add_polygon(self, label: Any, coordinates: Sequence[float] | None, place: int) -> None:
        self.add(label, extent(coordinates), place, outline=[outlines.polygon(coordinates)])


@dataclass
class AnnotationFile:
    sheets: list[Sheet]
    classes: dict[Any, str] | None = None
    """Each class's name by the id that the sheets use. None if they use names, or numbers that the file does not explain."""
    unlisted: Literal["empty", "unlabelled", "ignored"] = "unlabelled"
    """What the form takes a photo to be that has no sheet."""
    first_frame: int = 0


def refuse_too_many(count: int, file: object) -> None:
    if count > MOST_BOXES:
        raise UserError(
            f"{file} has more than {MOST_BOXES:,} boxes on one photo, which is the limit. Cut the photo into tiles."
        )


def class_name(value: Any) -> str:
    """Return a class's name with its spaces tidied, or the empty string if there is none."""
    return "" if value is None else " ".join(str(value).split())


def numbers(values: Any) -> list[float] | None:
    """Return the values as finite numbers, reading a decimal comma too, or None if any is no number."""
    try:
        found = [float(v.replace(",", ".") if isinstance(v, str) else v) for v in values]
    except (TypeError, ValueError, OverflowError):
        return None
    return found if all(map(math.isfinite, found)) else None


def as_corners(written: Sequence[float] | None, box_format: BoxFormat) -> Corners | None:
    """Return the two corners that four numbers mean, which may be in the wrong order."""
    if written is None or len(written) != 4:
        return None
    x, y, third, fourth = written
    if box_format == "xyxy":
        return x, y, third, fourth
    if box_format == "xywh":
        return x, y, x + third, y + fourth
    return x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2


def extent(coordinates: Sequence[float] | None) -> Corners | None:
    """Return the box around the points x0, y0, x1, y1 and so on, or None unless there are at least two."""
    if coordinates is None or len(coordinates) < 4 or len(coordinates) % 2:
        return None
    across, down = coordinates[0::2], coordinates[1::2]
    return min(across), min(down), max(across), max(down)


def has_area(corners: Sequence[float] | None) -> bool:
    return corners is not None and corners[2] > corners[0] and corners[3] > corners[1]


def rectangle(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def ellipse(x: float, y: float, across: float, down: float) -> list[float]:
    """Return a polygon around that centre, with those radii."""
    angles = (math.tau * n / _ELLIPSE_POINTS for n in range(_ELLIPSE_POINTS))
    return [n for a in angles for n in (x + across * math.cos(a), y + down * math.sin(a))]


def turned(
    coordinates: Sequence[float], degrees: float, pivot: Sequence[float] = ()
) -> list[float]:
    """Turn points clockwise about the pivot, which by default is the centre of their extent."""
    if not degrees:
        return list(coordinates)
    across, down = coordinates[0::2], coordinates[1::2]
    x, y = pivot or ((min(across) + max(across)) / 2, (min(down) + max(down)) / 2)
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    points = (complex(a - x, d - y) * turn for a, d in zip(across, down, strict=True))
    return [n for point in points for n in (x + point.real, y + point.imag)]


def recorded_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return a photo's recorded size, or None for the zeros and blanks that some tools write."""
    sides = numbers([width, height])
    return (sides[0], sides[1]) if sides and min(sides) > 0 else None
