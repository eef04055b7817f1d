"""Scoring an export in its real runtime on labelled photos, for `evaluate` and `diff`."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainmake import console
from trainmake.decoders import loader
from trainmake.errors import UserError
from trainmake.export.loading import Exported
from trainmake.tables.index import Item, Layout
from trainmake.tables.rows import concatenated
from trainmake.tasks.base import PhotoTask
from trainmake.tasks.predictor import least_side, picture_input
from trainmake.tasks.registry import task_of


@dataclass(frozen=True)
class Labelled:
    root: Path
    items: list[Item]
    layout: Layout


def photo_task(about: Mapping[str, Any]) -> PhotoTask | None:
    """Return an export's task from its metadata, or None if it cannot be scored on photo files."""
    task, takes_pictures = task_of(about), about["preprocessing"]["kind"] != "arrays"
    return task if isinstance(task, PhotoTask) and takes_pictures else None


def scored(exported: Exported, task: PhotoTask, data: Labelled) -> dict[str, str]:
    """Score an export, and return its table row: size, scores with their intervals, and speed."""
    path, about, (name,) = exported.path, exported.about, exported.about["input_shapes"]
    items, truth = task.matched(data.items, data.layout, path)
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
    figures = task.figures(truth := truth[list(found)], concatenated(list(found.values())))
    row = {"file": str(path), "size": console.size(path.stat().st_size), "photos": str(len(found))}
    for key in (key for key in figures if not key.endswith("_interval")):
        value, low, high = map(_spelt, (figures[key], *figures[f"{key}_interval"]))
        row[console.figure_name(key).replace("_", " ")] = f"{value} ({low} to {high})"
    baseline, score = task.baseline(truth)
    return row | {
        "baseline": f"{_spelt(score)} ({baseline})",
        "a photo takes": f"{1000 * seconds / len(found):.1f} ms",
    }


def _spelt(value: float) -> str:
    return f"{value:.3f}" if value == 0 or abs(value) >= 0.01 else f"{value:.2g}"
