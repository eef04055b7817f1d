"""Gathers what the page shows from the published records and the store, and fills the template."""

import pkgutil
from pathlib import Path
from typing import Any

import jinja2

from trainmake import __version__, console
from trainmake.artifact import files
from trainmake.export.formats.registry import formats_for
from trainmake.overview.progress import Progress
from trainmake.overview.ranking import Ranking, rankings
from trainmake.overview.report import diagram
from trainmake.overview.report.datasets import dataset
from trainmake.overview.report.pictures import curves, embedded
from trainmake.pipeline import lineage
from trainmake.pipeline.graph import State
from trainmake.stages.export import Export
from trainmake.stages.model import verdict
from trainmake.stages.model.stage import Model
from trainmake.tasks.registry import task_named

_PICTURE_BYTES = 2_800_000
"""The size budget for all of the models' pictures together."""
_EXPLORER_BYTES = 6_000_000
"""The size budget for all of the interactive explorers, each of which embeds a model's weights."""
_FEW_MODELS = 10
"""With at most this many models, the first explorer is included even if it exceeds the budget."""
_TABLE_ROWS = 5000
"""The row budget for all of the models' tables together."""


def render(state: State) -> str:
    graph = state.graph
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("trainmake.overview.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "size": console.size,
        "duration": console.duration,
        "figure": _figure,
        "figure_name": console.figure_name,
        "printable": lambda value: console.printable(str(value)),
    }
    ranked = rankings(state)
    places = {each.name: n for ranking in ranked for n, each in enumerate(ranking.places)}
    order = {name: n for n, name in enumerate(graph.config.models)}
    order |= {each.name: order[r.places[0].name] for r in ranked for each in r.places}
    names = sorted(order, key=lambda name: (order[name], places.get(name, 0)))
    models = {name: _model(state, name, len(names)) for name in names}
    _add_explorers(state, [models[name] for name in sorted(names, key=lambda n: places.get(n, 0))])
    return templates.get_template("page.html").render(
        title=Path.cwd().name,
        version=__version__,
        diagram=diagram.layout(state),
        datasets=[dataset(state, name) for name in graph.config.datasets],
        models=list(models.values()),
        leading=[model for name, model in models.items() if places.get(name, 0) < 3],
        scripts=dict.fromkeys(m["script"] for m in models.values() if m["explorer"]),
        rankings=[(ranking, _together(ranking, models)) for ranking in ranked],
    )


def _add_explorers(state: State, models: list[dict[str, Any]]) -> None:
    """Add an explorer to each model that has one, in order, until the size budget is spent."""
    used = 0
    for model in models:
        name = model["name"]
        if model["summary"] and (make := state.graph.config.models[name].explorer):
            html, script = pkgutil.resolve_name(make)(name, state.graph.job(Model, name).path)
            first = not used and len(models) <= _FEW_MODELS
            if (used := used + len(html)) > _EXPLORER_BYTES and not first:
                return
            model |= {"explorer": html, "script": script}


def _together(ranking: Ranking, models: dict[str, dict[str, Any]]) -> str | None:
    """Plot the ranked models' held-out curves together as a data URL, if at least two have one."""
    histories = {each.name: models[each.name]["training"].history for each in ranking.places}
    shown = {
        name: rows for name, rows in histories.items() if any(ranking.metric in r for r in rows)
    }
    return embedded(curves(shown, ranking.metric), 100_000) if len(shown) > 1 else None


def _figure(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return "" if value is None else str(value)


def _model(state: State, name: str, among: int) -> dict[str, Any]:
    """Gather what the report shows of one model. `among` is the number of models on the page."""
    graph, settings = state.graph, state.graph.config.models[name]
    stage, task = graph.job(Model, name), task_named(settings.task_name(graph.config))
    training = Progress.of(stage, state)
    done, live = state.current(stage), files.read_json(stage.path / "live" / "run.json") or {}
    pictures = [stage.path / file for file in done.files if "/" not in file] if done else []
    if not done and live.get("run") in {run.id for run in training.runs}:
        pictures = sorted(stage.path.glob("live/*"))
    pictures = [path for path in pictures if path.suffix == ".png"]
    metric = done.summary.get("metric") if done else next(iter(training.latest()), None)
    exports: list[dict[str, Any]] = []
    for kind in formats_for(settings):
        export = graph.job(Export, name, kind)
        if export.output.exists() or kind in settings.export.formats:
            meta = state.current(export)
            exports.append({"file": export.target, "meta": meta, "problem": state.problem(export)})
    made = (graph.results.root / export["file"] for export in exports if export["meta"])
    traced = next(made, stage.path if done else None)
    wanted = dict.fromkeys(("loss", metric))
    keys = [key for key in wanted if key and any(key in row for row in training.history)]
    each = _PICTURE_BYTES // among // max(len(keys) + len(pictures), 1)
    summary = done.summary if done else {}
    return {
        "name": name,
        # Count a probe's backbone too, since the probe needs it. A teacher is counted the same way.
        "parameters": summary.get("with_backbone", summary).get("parameters"),
        "recipe": settings.recipe,
        "dataset": settings.dataset(graph.config),
        "summary": done.summary if done else None,
        "cautions": list(verdict.cautions(summary)),
        "distances": list(verdict.distances(summary)),
        "decisions": list(verdict.decisions(summary)),
        "problem": state.problem(stage),
        "metric": metric,
        "training": training,
        "curves": [embedded(curves({name: training.history}, key), each) for key in keys],
        "pictures": {
            task.captions.get(path.stem, path.stem.replace("_", " ")): embedded(
                path.read_bytes(), each
            )
            for path in pictures
        },
        "tables": task.tables,
        "table_rows": max(_TABLE_ROWS // among, 10),
        "exports": exports,
        "lineage": "\n".join(lineage.tree(lineage.trace(traced, state.store))) if traced else None,
        "figures": settings.figures,
        "explorer": None,
    }
