"""Scoring the answers that an export's predictor gives for labelled photos."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.decoders import loader
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.tables.index import name_of
from trainmake.tables.rows import NamedArrays, concatenated
from trainmake.tasks.base import Labelled, PhotoTask, Scored
from trainmake.tasks.predictor import PredictOptions
from trainmake.tasks.registry import task_of


def photo_task(about: Mapping[str, Any]) -> PhotoTask | None:
    """Return an export's task from its metadata, or None if it cannot be scored on photo files."""
    task, takes_pictures = task_of(about), about["preprocessing"]["kind"] != "arrays"
    return task if isinstance(task, PhotoTask) and takes_pictures else None


def require_photo_tasks(exports: Sequence[Exported]) -> list[PhotoTask]:
    """Return each export's task. Raise unless they can all be scored on the same photos."""
    tasks = []
    for exported in exports:
        task = task_of(exported.about)
        if not isinstance(task, PhotoTask):
            raise UserError(
                f"{exported.path} answers no question about a photo, so it cannot be evaluated."
            )
        if not photo_task(exported.about):
            raise UserError(
                f"{exported.path} takes features. Export it with `export: {{input: photo}}` to run it on files."
            )
        tasks.append(task)
    if len({task.noun for task in tasks}) > 1:
        raise UserError("those files answer different questions. Evaluate each kind by itself.")
    return tasks


@dataclass(frozen=True)
class Evaluation:
    path: Path
    task: PhotoTask
    scored: Scored
    latency_ms: float
    bytes: int

    @cached_property
    def facts(self) -> dict[str, Any]:
        records, truth, _ = self.scored
        baseline = self.task.baseline(truth)
        return {
            "file": str(self.path),
            "bytes": self.bytes,
            "photos": len(records),
            "metric": self.task.metric,
            "scores": self.task.figures(self.scored),
            "baseline": baseline and {"name": baseline[0], self.task.metric: baseline[1]},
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
            value, low, high = map(_format_score, (figures[key], *figures[f"{key}_interval"]))
            row[console.figure_name(key).replace("_", " ")] = f"{value} ({low} to {high})"
        if baseline:
            row["baseline"] = f"{_format_score(baseline[self.task.metric])} ({baseline['name']})"
        return row | {"a photo takes": f"{self.latency_ms:.1f} ms"}


def evaluate(exported: Exported, task: PhotoTask, data: Labelled) -> Evaluation:
    path, seconds = exported.path, []

    def timed(batch: NamedArrays) -> NamedArrays:
        start = time.perf_counter()
        outputs = exported.run(batch)
        seconds.append(time.perf_counter() - start)
        return outputs

    predictor = task.predictor(exported._replace(run=timed), PredictOptions())
    items, truth = task.matched(data, path)
    # The export's own levels count, and not those of the dataset that it is scored on.
    scaled = (item | {"levels": predictor.levels} for item in items)
    pictures = loader.pictures(data.root, scaled, predictor.least_side, predictor.background)
    found = {}
    with console.Progress(path.name, len(items), "photos") as progress:
        for place, picture in enumerate(pictures):
            progress.advance()
            if isinstance(picture, Exception):
                console.warn(f"{items[place]['id']} is skipped: {picture}")
                continue
            example = predictor.from_picture(picture)
            answer = predictor.answer(example, name_of(items[place]))
            found[place] = predictor.for_scoring(answer, example)
    if not found:
        raise UserError(f"--data: none of the photos in {data.root} could be read.")
    records = [items[place] for place in found]
    result = Scored(records, truth[list(found)], concatenated(list(found.values())))
    size = path.stat().st_size if path.is_file() else 4 * exported.about["parameters"]
    return Evaluation(path, task, result, 1000 * sum(seconds) / len(found), size)


def _format_score(value: float) -> str:
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.2g}"
