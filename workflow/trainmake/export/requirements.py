"""The scores that `export.require` asks of a file. They come from the test split, which chose nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainmake import console
from trainmake.errors import examples
from trainmake.tables.index import AGREEMENT

_OF_DECISIONS = (
    "recall",
    "precision",
    "cost",
    "caught",
    "false_alarms",
    "group_caught",
    "group_false_alarms",
)


@dataclass(frozen=True, kw_only=True)
class Requirements:
    bounds: Mapping[str, float]
    higher_is_better: Mapping[str, bool]
    """For each score that can be required, whether its bound is a minimum."""
    model: Mapping[str, Any]
    """The model's summary. For a file without scores of its own, these count, less what int8 lost on val."""

    def shortfall(self, summary: Mapping[str, Any]) -> str | None:
        """Return how the file with this summary misses a bound, or None."""
        scores = summary.get("scores", self.model)
        changes = dict.fromkeys(self.bounds, 0)
        if "quality" in summary and "scores" not in summary:
            changes = summary["quality"]["changes"]
        split = "test" if scores.get("n_test") else "val"
        is_decided = any(name in self.bounds for name in _OF_DECISIONS)
        if is_decided and split == "val":
            return (
                "its threshold was chosen on val, so export.require needs a test split to judge it on. "
                "Set `test_fraction`"
            )
        known = [name for name in self.higher_is_better if f"{split}_{name}" in scores]
        for name, bound in self.bounds.items():
            if f"{split}_{AGREEMENT}{name}" in scores:
                return f"export.require names {name}, which needs true labels. So far only its agreement with the teacher is known"
            if name not in known:
                return f"export.require names {name}, and its {split} scores are: {examples(known, 10) or 'none'}"
            if name not in changes:
                return f"export.require names {name}, and a recipe without a task cannot measure that in int8. Export this model in fp32, or without the bound"
            value, is_least = scores[f"{split}_{name}"] + changes[name], self.higher_is_better[name]
            if not (value >= bound if is_least else value <= bound):
                return (
                    f"its {console.figure_name(name)} on {split} is {value:.4g}, and export.require asks for "
                    f"at {'least' if is_least else 'most'} {bound:g}"
                )
        is_blind = scores.get("test_caught", 1) <= scores.get("test_false_alarms", 0)
        if is_decided and (is_blind or scores.get("test_informedness_interval", [1])[0] <= 0):
            return (
                "on test it flags the other photos about as often as the wanted ones, "
                "so it meets export.require only as flagging at random would"
            )
        return None
