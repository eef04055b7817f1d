"""Gathers what the page shows from the published records and the store, and fills the template."""

import base64
import io
import itertools
import pkgutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2

from trainmake import __version__, console
from trainmake.artifact import files
from trainmake.export.formats.registry import formats_for
from trainmake.pipeline import lineage
from trainmake.pipeline.state import State
from trainmake.recipes.plots import plot
from trainmake.stages.export import Export
from trainmake.stages.index import Index
from trainmake.stages.model import Model
from trainmake.stages.progress import Progress
from trainmake.stages.report import diagram

_SKIPPED_SHOWN = 200


def render(state: State) -> str:
    graph = state.graph
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("trainmake.stages.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "size": console.size,
        "duration": console.duration,
        "figure": _figure,
        "printable": lambda value: console.printable(str(value)),
    }
    models = [_model(state, name) for name in graph.config.models]
    recipes = defaultdict(list)
    for model in models:
        recipes[model["recipe"]].append(model)
    return templates.get_template("page.html").render(
        title=Path.cwd().name,
        version=__version__,
        diagram=diagram.layout(state),
        datasets=[_dataset(state, name) for name in graph.config.datasets],
        models=models,
        scripts=dict.fromkeys(model["explorer"].script for model in models if model["explorer"]),
        comparisons=[
            _comparison(recipe, group) for recipe, group in recipes.items() if len(group) > 1
        ],
    )


def _figure(value: Any) -> str:
    return (
        ""
        if value is None
        else f"{value:,}"
        if isinstance(value, int)
        else f"{value:.4g}"
        if isinstance(value, float)
        else str(value)
    )


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _dataset(state: State, name: str) -> dict[str, Any]:
    graph, index = state.graph, state.graph.job(Index, name)
    caches = [
        stage
        for stage in graph.listed
        if stage.inputs.get("index") is index and state.current(stage)
    ]
    skipped = {
        line["id"]: line["reason"]
        for stage in caches
        if (stage.path / "skipped.jsonl").exists()
        for line in files.read_lines(stage.path / "skipped.jsonl")
    }
    sheet = next((path for stage in caches if (path := stage.path / "sheet.png").exists()), None)
    meta = state.current(index)
    return {
        "name": name,
        "settings": graph.config.datasets[name],
        "problem": state.problem(index),
        "summary": meta.summary if meta else None,
        "n_skipped": len(skipped),
        "skipped": list(itertools.islice(skipped.items(), _SKIPPED_SHOWN)),
        "sheet": _embedded(sheet.read_bytes()) if sheet else None,
    }


def _curves(histories: dict[str, list[dict[str, float]]], key: str) -> str:
    with plot(png := io.BytesIO(), 4.2, 2.7) as axes:
        for number, (name, history) in enumerate(histories.items()):
            rows = [row for row in history if key in row]
            # Phases may measure at different sizes, so their lines are not joined.
            for phase, part in itertools.groupby(rows, lambda row: row["phase"]):
                steps, values = zip(*((row["step"], row[key]) for row in part), strict=True)
                style = f"C{number % 10}{'.-' if len(steps) < 30 else '-'}"
                axes.plot(steps, values, style, label=None if phase else name)
        axes.set(xlabel="step", title=key)
        if len(histories) > 1:
            axes.legend(frameon=False)
    return _embedded(png.getvalue())


def _model(state: State, name: str) -> dict[str, Any]:
    graph, settings = state.graph, state.graph.config.models[name]
    stage = graph.job(Model, name)
    training = Progress.of(stage, state)
    done, live = state.current(stage), files.read_json(stage.path / "live" / "run.json") or {}
    if done:
        pictures = [
            stage.path / file for file in done.files if file.endswith(".png") and "/" not in file
        ]
    else:
        pictures = (
            sorted(stage.path.glob("live/*.png"))
            if live.get("run") in {run.id for run in training.runs}
            else []
        )
    metric = done.summary.get("metric") if done else next(iter(training.latest()), None)
    exports: list[dict[str, Any]] = []
    for kind in formats_for(settings):
        export = graph.job(Export, name, kind)
        if (
            (meta := state.current(export))
            or export.output.exists()
            or kind in settings.export.formats
        ):
            exports.append({"file": export.target, "meta": meta, "problem": state.problem(export)})
    traced = next(
        (graph.results.root / export["file"] for export in exports if export["meta"]),
        stage.path if done else None,
    )
    return {
        "name": name,
        "recipe": settings.recipe,
        "dataset": settings.dataset(graph.config),
        "summary": done.summary if done else None,
        "problem": state.problem(stage),
        "metric": metric,
        "training": training,
        "curves": [
            _curves({name: training.history}, key)
            for key in dict.fromkeys(("loss", metric))
            if key and any(key in row for row in training.history)
        ],
        "pictures": {
            settings.captions.get(path.stem, path.stem.replace("_", " ")): _embedded(
                path.read_bytes()
            )
            for path in pictures
        },
        "exports": exports,
        "lineage": "\n".join(lineage.tree(lineage.trace(traced, state.store))) if traced else None,
        "figures": settings.figures,
        "explorer": pkgutil.resolve_name(settings.explorer)(name, stage.path)
        if done and settings.explorer
        else None,
    }


def _comparison(recipe: str, models: list[dict[str, Any]]) -> dict[str, Any]:
    by_metric: dict[str, dict[str, Any]] = defaultdict(dict)
    for model in models:
        if model["metric"] and model["training"].history:
            by_metric[model["metric"]][model["name"]] = model["training"].history
    return {
        "recipe": recipe,
        "models": models,
        "curves": [
            _curves(histories, key) for key, histories in by_metric.items() if len(histories) > 1
        ],
    }
