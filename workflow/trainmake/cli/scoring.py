"""Scoring an export in its real runtime on labelled photos, for `evaluate` and `diff`."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.decoders import loader
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.export.pictures import least_side, picture_input
from trainmake.tables.rows import concatenated
from trainmake.tasks.base import Labelled, PhotoTask, Scored
from trainmake.tasks.registry import task_of


def photo_task(about: Mapping[str, Any]) -> PhotoTask | None:
    """Return an export's task from its metadata, or None if it cannot be scored on photo files."""
    task, takes_pictures = task_of(about), about["preprocessing"]["kind"] != "arrays"
    return task if isinstance(task, PhotoTask) and takes_pictures else None


@dataclass(frozen=True)
class Evaluation:
    path: Path
    task: PhotoTask
    scored: Scored
    latency_ms: float

    @cached_property
    def facts(self) -> dict[str, Any]:
        records, truth, outputs = self.scored
        baseline, score = self.task.baseline(truth)
        return {
            "file": str(self.path),
            "bytes": self.path.stat().st_size,
            "photos": len(records),
            "metric": self.task.metric,
            "scores": self.task.figures(truth, outputs),
            "baseline": {"name": baseline, self.task.metric: score},
            "latency_ms": round(self.latency_ms, 3),
        }

    def row(self) -> dict[str, str]:
        """Return the table row: size, scores with their intervals, and speed."""
        facts, figures, baseline = self.facts, self.facts["scores"], self.facts["baseline"]
        row = {
            "file": facts["file"],
            "size": console.size(facts["bytes"]),
            "photos": str(facts["photos"]),
        }
        for key in (key for key in figures if not key.endswith("_interval")):
            value, low, high = map(_spelt, (figures[key], *figures[f"{key}_interval"]))
            row[console.figure_name(key).replace("_", " ")] = f"{value} ({low} to {high})"
        return row | {
            "baseline": f"{_spelt(baseline[self.task.metric])} ({baseline['name']})",
            "a photo takes": f"{self.latency_ms:.1f} ms",
        }


def evaluated(exported: Exported, task: PhotoTask, data: Labelled) -> Evaluation:
    path, about, (name,) = exported.path, exported.about, exported.about["input_shapes"]
    items, truth = task.matched(data, path)
    pictures = loader.pictures(
        data.root, items, least_side(about), about["preprocessing"]["background"]
    )
    found, seconds = {}, 0.0
    with console.Progress(path.name, len(items), "photos") as progress:
        for place, picture in enumerate(pictures):
            progress.advance()
            if isinstance(picture, Exception):
                console.warn(f"{items[place]['id']} is skipped: {picture}")
                continue
            inputs, start = {name: picture_input(picture, about)[None]}, time.perf_counter()
            outputs = exported.run(inputs)
            seconds += time.perf_counter() - start
            found[place] = task.comparison.comparable(inputs, outputs)
    if not found:
        raise UserError(f"--data: none of the photos in {data.root} could be read.")
    records = [items[place] for place in found]
    result = Scored(records, truth[list(found)], concatenated(list(found.values())))
    return Evaluation(path, task, result, 1000 * seconds / len(found))


def _spelt(value: float) -> str:
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.2g}"
