"""An exported file in the words of the person who receives it, for the report and for a bundle's card."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trainmake import console
from trainmake.artifact.meta import Summary
from trainmake.stages.model.verdict import on_test
from trainmake.tables.index import AGREEMENT
from trainmake.tasks.registry import task_name, task_named

_MEANINGS = {
    "accuracy": "the share of photos that get the right class",
    "map": "the mean average precision in telling which classes a photo has, from 0 to 1",
    "mae": "the mean error, in the values' own units",
    "box_map": "COCO's score for finding boxes and fitting them closely, from 0 to 1",
    "miou": "how far the found pixels of a class and the true ones coincide, from 0 to 1, averaged over the classes",
    "auroc": "the chance that a defective photo scores higher than a good one",
    "false_alarms": "the share of good photos that are rejected. No defect was labelled, so what it catches is not known",
    "psnr": "how near a picture is to the true one, in decibels",
    "median_error_m": "the typical distance from the true place, in metres",
}
_OF_AGREEMENT = "how near its answers are to its teacher's, from 0 to 1. It does not say how often both are wrong"


@dataclass(frozen=True, kw_only=True)
class Score:
    name: str
    meaning: str | None
    value: float
    interval: list[float] | None
    split: str
    count: int | None
    scenes: int | None
    twins: int
    """How many more items the split has, which are left out as near copies."""
    baseline: float | None
    baseline_name: str | None
    is_own: bool
    """Whether the file itself was scored, and not the model before its export."""


def score(export: Summary, model: Summary) -> Score | None:
    """Return the main score, from the test split if there is one. Return None if no score is held out."""
    summary = export.get("scores", model)
    if "metric" not in summary:
        return None
    key = on_test(summary) if on_test(summary) in summary else summary["metric"]
    split, _, metric = key.partition("_")
    if split == "val" and model.get("is_val_learnt"):
        return None
    baseline = summary.get("baseline", {})
    return Score(
        name=console.figure_name(metric).replace("_", " "),
        meaning=_OF_AGREEMENT if metric.startswith(AGREEMENT) else _MEANINGS.get(metric),
        value=summary[key],
        interval=summary.get(f"{key}_interval"),
        split=split,
        count=summary.get("n_test" if split == "test" else "n_held_out"),
        scenes=summary.get(f"n_{split}_scenes"),
        twins=model.get(f"n_{split}_twins", 0),
        baseline=baseline.get(key),
        baseline_name=baseline.get("name"),
        is_own="scores" in export,
    )


def plain(value: float) -> str:
    """Round to three significant digits, or to a whole number, and never give an exponent."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="-")


def timing(export: Summary) -> tuple[str, float]:
    """Return the file's usual runtime, and the milliseconds that one input takes there."""
    runtime, parity = next(iter(export["parity"].items()))
    return runtime, parity["latency_ms"]


def agreement(export: Summary) -> str:
    """Say how near the file's answers are to those of the trained model."""
    counts: dict[str, Any] | None = export.get("from_files") or export.get("from_rows")
    # An fp32 file that takes pixels differs on photos only by the app's resizing.
    if counts and ("quality" in export or "pixels" not in export["metadata"]["input_shapes"]):
        same = task_named(task_name(export["metadata"])).agreeing
        return f"{same} on {counts['agree']:,} of {counts['photos']:,} val photos"
    quality = export.get("quality")
    if quality:
        name = console.figure_name(quality["measure"]).replace("_", " ")
        return f"{name} {quality['int8']:.4g}, where the model has {quality['fp32']:.4g}"
    return "the same numbers, but for rounding"
