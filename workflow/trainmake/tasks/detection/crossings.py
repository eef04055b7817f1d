"""Counting the tracked things whose centres cross a line."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trainmake.answers import TrackedBox
from trainmake.errors import UserError

_MARGIN = 0.1
"""A centre is on a side once it is this share of its box past the line, so that a thing standing on it counts once."""


class _Seen(NamedTuple):
    place: complex
    """Where its centre was last on a side: the share of the line's length along it, and across it."""
    frame: int


class LineCounter:
    """Forward is from left to right across a line that runs from the top of the picture to its bottom."""

    def __init__(self, line: Sequence[float], patience: int) -> None:
        """A thing that has not been seen for `patience` frames is forgotten."""
        if (
            len(line) != 4
            or not all(map(math.isfinite, line))
            or tuple(line[:2]) == tuple(line[2:])
        ):
            raise UserError(
                f"a line needs two different points, as X1,Y1,X2,Y2, and is {list(line)}."
            )
        self.line = tuple(line)
        self._start = complex(*line[:2])
        self._span = complex(*line[2:]) - self._start
        self._patience, self._frame = patience, 0
        self._seen: dict[int, _Seen] = {}
        self.forward, self.back = Counter[str](), Counter[str]()
        """The crossings so far, by class."""

    def update(self, boxes: Iterable[TrackedBox]) -> None:
        """Take the next frame's boxes."""
        self._frame += 1
        for box in boxes:
            centre = complex(box.left + box.right, box.top + box.bottom) / 2
            place, before = (centre - self._start) / self._span, self._seen.get(box.id)
            # The box's own width across the line, in the unit of `place`.
            across = (box.right - box.left) * abs(self._span.imag) + (box.bottom - box.top) * abs(
                self._span.real
            )
            if abs(place.imag) > _MARGIN * across / abs(self._span) ** 2:
                if before and self._crosses(before.place, place):
                    (self.forward if place.imag < 0 else self.back)[box.label] += 1
                self._seen[box.id] = _Seen(place, self._frame)
            elif before:
                self._seen[box.id] = before._replace(frame=self._frame)
        oldest = self._frame - self._patience
        self._seen = {id_: each for id_, each in self._seen.items() if each.frame >= oldest}

    @staticmethod
    def _crosses(old: complex, new: complex) -> bool:
        if old.imag * new.imag >= 0:
            return False
        return 0 <= old.real + (new.real - old.real) * old.imag / (old.imag - new.imag) <= 1

    def totals(self) -> dict[str, int]:
        return {"forward": self.forward.total(), "back": self.back.total()}
