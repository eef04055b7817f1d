"""What the report shows of a model and of its files."""

from collections import Counter
from pathlib import Path
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.meta import Summary
from trainmake.export.formats.base import needs_backbone
from trainmake.export.formats.registry import formats_for
from trainmake.overview import shipping
from trainmake.overview.progress import ModelProgress
from trainmake.overview.report.pictures import curves, embedded
from trainmake.overview.report.remaking import config_of
from trainmake.overview.report.scores import ScoreTable, other_figures
from trainmake.pipeline import lineage
from trainmake.pipeline.graph import State
from trainmake.stages.export import Export
from trainmake.stages.model import verdict
from trainmake.stages.model.stage import Model
from trainmake.tasks import gallery
from trainmake.tasks.base import Task
from trainmake.tasks.registry import higher_is_better, task_named

_PICTURE_BYTES, _WITHOUT_EXPLORERS = 2_800_000, 7_000_000
"""The size budget for all of the models' pictures together, on a page with explorers and on one without."""
_SHEET_SHARES = 12
"""A whole picture gets as much of the budget as this many of a gallery's."""
_LEAST_PHOTO_BYTES = 2500
"""A gallery whose photos would each get less than this is shown as one sheet."""
_TABLE_ROWS = 5000
"""The row budget for all of the models' tables together."""


def model(state: State, name: str, among: int) -> dict[str, Any]:
    """Gather what the report shows of one model. `among` is the number of models on the page."""
    graph, settings = state.graph, state.graph.config.models[name]
    stage, task = graph.job(Model, name), task_named(settings.task_name(graph.config))
    training = ModelProgress.of(stage, state)
    done, live = state.current(stage), files.read_json(stage.path / "live" / "run.json") or {}
    summary = done.summary if done else {}
    pictures = [stage.path / file for file in done.files if "/" not in file] if done else []
    if not done and live.get("run") in {run.id for run in training.runs}:
        pictures = sorted(stage.path.glob("live/*"))
    pictures = [path for path in pictures if path.suffix == ".png"]
    metric = verdict.ranked_metric(summary) if done else next(iter(training.latest()), None)
    wanted = dict.fromkeys(("loss", metric))
    keys = [key for key in wanted if key and any(key in row for row in training.history)]
    galleries = {path: _gallery(path) for path in pictures}
    shares = {path: _shares(listed) for path, listed in galleries.items()}
    has_explorers = any(each.explorer for each in graph.config.models.values())
    budget = (_PICTURE_BYTES if has_explorers else _WITHOUT_EXPLORERS) // among
    share = budget // max(_SHEET_SHARES * len(keys) + sum(shares.values()), 1)
    score = shipping.score({}, summary)
    stages = (graph.job(Export, name, kind) for kind in formats_for(settings))
    exports = [
        _export(state, export, summary)
        for export in stages
        if export.output.exists() or export.format.name in settings.export.formats
    ]
    made = [export for export in exports if export["meta"] and not export["is_part"]]
    traced = lineage.trace(stage.path, state.store) if done else None
    return {
        "name": name,
        # Count a probe's backbone too, since the probe needs it. A teacher is counted the same way.
        "parameters": summary.get("with_backbone", summary).get("parameters"),
        "recipe": settings.recipe,
        "networks": lineage.architectures(traced) if traced else [],
        "dataset": settings.dataset(graph.config),
        "folder": stage.path,
        "summary": summary if done else None,
        "cautions": list(verdict.cautions(summary)),
        "warnings": [*verdict.cautions(summary), *summary.get("warnings", ())],
        "distances": list(verdict.distances(summary)),
        "decisions": list(verdict.decisions(summary)),
        "problem": state.problem(stage),
        "metric": metric,
        "scores": ScoreTable.of(summary) if done and metric else None,
        "teaches": any(m.references().teacher == name for m in graph.config.models.values()),
        "merit": _merit(summary),
        "training": training,
        "curves": [
            embedded(curves({name: training.history}, key), _SHEET_SHARES * share) for key in keys
        ],
        "pictures": [_picture(path, galleries[path], task, share) for path in pictures],
        "purpose": task.purpose,
        "labels": summary.get("classes")
        or [row["class"] for row in summary.get("per_class", ()) if "class" in row],
        "score": score,
        "config": config_of(state, name) if done else None,
        "tables": {
            title: (_weakest_first(summary[key], task), summary.get(f"n_{key}", len(summary[key])))
            for key, title in task.tables.items()
            if summary.get(key)
        },
        "table_rows": max(_TABLE_ROWS // among, 10),
        "exports": exports,
        # Every file has passed the same checks, so the smallest one that the config lists is to ship.
        "shipped": min(made, key=lambda e: (not e["is_listed"], e["bytes"]), default=None),
        "lineage": "\n".join(lineage.tree(traced)) if traced and not made else None,
        "figures": other_figures(summary, settings.figures),
        "explorer": None,
    }


def _merit(summary: Summary) -> float:
    """Return the val score, with the sign that makes higher better."""
    if "metric" not in summary:
        return 0
    if "kernel_distance" in summary:  # a generator is judged by its samples
        return -summary["kernel_distance"]["samples"]
    return summary.get(summary["metric"], 0) * (1 if higher_is_better(summary) else -1)


def _export(state: State, stage: Export, model: Summary) -> dict[str, Any]:
    meta = state.current(stage)
    about = {
        "file": stage.target,
        "path": stage.path,
        "meta": meta,
        "problem": state.problem(stage),
    }
    if meta is None:
        return about
    runtime, latency = shipping.timing(meta.summary)
    return about | {
        "is_part": bool(stage.format.part),
        "needs_backbone": needs_backbone(meta.summary),
        "is_listed": stage in state.graph.listed,
        "bytes": meta.files[stage.target].bytes,
        "runtime": runtime,
        "latency_ms": latency,
        "score": None if stage.format.part else shipping.score(meta.summary, model),
        "decisions": [*verdict.decisions(model | meta.summary.get("scores", {}))][:1],
        "agreement": shipping.agreement(meta.summary),
        "remarks": [*stage.remarks(meta.summary), *meta.summary.get("warnings", ())],
        "lineage": "\n".join(lineage.tree(lineage.trace(stage.path, state.store))),
    }


def _gallery(path: Path) -> dict[str, Any] | None:
    listed = files.read_json(path.with_name(gallery.FOLDER) / f"{path.stem}.json")
    for photo in listed["photos"] if listed else ():
        photo.setdefault("panels", [("", photo["file"])])
    return listed


def _shares(listed: dict[str, Any] | None) -> int:
    return sum(len(photo["panels"]) for photo in listed["photos"]) if listed else _SHEET_SHARES


def _picture(
    path: Path, listed: dict[str, Any] | None, task: type[Task], share: int
) -> dict[str, Any]:
    """Return a picture as a gallery of single photos if it has one, and otherwise whole."""
    caption = task.captions.get(path.stem, path.stem.replace("_", " "))
    if not listed or share < _LEAST_PHOTO_BYTES:
        return {"caption": caption, "source": embedded(path.read_bytes(), share * _shares(listed))}

    def source(file: str) -> str:
        return embedded((path.with_name(gallery.FOLDER) / file).read_bytes(), share, "jpeg")

    photos = [
        photo | {"panels": [(name, source(file)) for name, file in photo["panels"]]}
        for photo in listed["photos"]
    ]
    groups = Counter(filter(None, (photo.get("group") for photo in photos)))
    return listed | {"caption": caption, "photos": photos, "groups": groups}


def _weakest_first(rows: list[dict[str, Any]], task: type[Task]) -> list[dict[str, Any]]:
    key = next((key for key in task.weakest_by if key in rows[0]), None)
    return sorted(rows, key=lambda row: (row[key] is None, row[key] or 0)) if key else rows
