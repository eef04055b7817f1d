"""Paired timing. The compared implementations (sides) alternate, so speed drift affects all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    rounds: int
    out: Path
    precision: str
    images: Path | None
    """Photos for `quality`, `detector`, `segmenter` and `anomaly`, or None for drawn ones."""
    python: Path | None
    """Another environment's Python, with another release of OpenCV, or with anomalib."""


@dataclass(frozen=True)
class Line:
    what: str
    values: list[float]
    unit: str = "×"
    detail: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)


class Rates:
    """Items a second for each side in each round. A side is a function that returns how many items it did."""

    def __init__(
        self,
        sides: Mapping[str, Callable[[], float]],
        rounds: int,
        unit: str,
        *,
        warm_up: bool = True,
        before: Callable[[str], None] = lambda side: None,
    ) -> None:
        """`before` is given a side's name before each of its turns, and is not timed."""
        self.unit, self.rates = unit, {name: list[float]() for name in sides}
        for number in range(-warm_up, rounds):
            for name, work in sides.items():
                before(name)
                start = time.perf_counter()
                items = work()
                if number >= 0:
                    self.rates[name].append(items / (time.perf_counter() - start))

    def ratio(self, what: str, baseline: str, ours: str = "ours") -> Line:
        pairs = zip(self.rates[ours], self.rates[baseline], strict=True)
        detail = " against ".join(
            f"{statistics.median(self.rates[name]):.4g}" for name in (ours, baseline)
        )
        return Line(what, [a / b for a, b in pairs], detail=f"{detail} {self.unit}/s")
