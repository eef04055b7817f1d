"""The val scores that `export.require` asks of a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainmake import console
from trainmake.errors import examples


@dataclass(frozen=True, kw_only=True)
class Requirements:
    bounds: Mapping[str, float]
    higher_is_better: Mapping[str, bool]
    """For each score that can be required, whether its bound is a minimum."""
    model: Mapping[str, Any]
    """The model's summary. Its scores stand for those that the gate does not measure on the file."""

    def shortfall(self, summary: Mapping[str, Any]) -> str | None:
        """Return how the file with this summary misses a bound, or None."""
        scores = dict(self.model)
        quality = summary.get("quality")
        if quality:
            scores[f"val_{quality['measure']}"] = quality["int8"]
        scores = summary.get("scores", scores)
        known = [name for name in self.higher_is_better if f"val_{name}" in scores]
        for name, bound in self.bounds.items():
            if name not in known:
                return f"export.require names {name}, and its val scores are: {examples(known, 10) or 'none'}"
            value, is_least = scores[f"val_{name}"], self.higher_is_better[name]
            if not (value >= bound if is_least else value <= bound):
                return (
                    f"its {console.figure_name(name)} on val is {value:.4g}, and export.require asks for "
                    f"at {'least' if is_least else 'most'} {bound:g}"
                )
        return None
