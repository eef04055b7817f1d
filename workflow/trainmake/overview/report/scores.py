"""A model's scores as a table, with a column for each held-out split, and each score's baselines under it."""

from collections.abc import Collection
from typing import Any, NamedTuple

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.stages.model import verdict

_SPLITS = ("test", "val")


class Cell(NamedTuple):
    value: Any
    interval: list[float] | None


class ScoreTable(NamedTuple):
    splits: list[str]
    rows: dict[str, list[Cell]]

    @classmethod
    def of(cls, summary: Summary) -> "ScoreTable":
        keys = [key.partition("_") for key in summary if not key.endswith("_interval")]
        splits = [split for split in _SPLITS if any(first == split for first, *_ in keys)]
        leading = (key.partition("_")[2] for key in verdict.leading_scores(summary))
        names = dict.fromkeys([*leading, *(name for first, _, name in keys if first in splits)])
        baselines = filter(None, [summary.get("baseline"), *summary.get("rivals", ())])
        scored = {"": summary} | {f" of {each['name']}": each for each in baselines}
        rows = {
            _title(name) + whose: [
                Cell(scores.get(f"{split}_{name}"), scores.get(f"{split}_{name}_interval"))
                for split in splits
            ]
            for name in names
            for whose, scores in scored.items()
            if any(f"{split}_{name}" in scores for split in splits)
        }
        return cls(splits, rows)


def other_figures(summary: Summary, keys: Collection[str]) -> dict[str, Any]:
    """Return those of a recipe's own figures that belong to no split."""
    own = (key for key in keys if key in summary and key.partition("_")[0] not in _SPLITS)
    return {_title(key): summary[key] for key in own}


def _title(name: str) -> str:
    return console.figure_name(name).replace("_", " ")
