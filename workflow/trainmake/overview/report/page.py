"""Gathers what the page shows from the published records and the store, and fills the template."""

import pkgutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2

from trainmake import __version__, console
from trainmake.errors import examples
from trainmake.overview import privacy, shipping
from trainmake.overview.ranking import Ranking, rankings
from trainmake.overview.report import diagram
from trainmake.overview.report.datasets import dataset
from trainmake.overview.report.models import model
from trainmake.overview.report.pictures import curves, embedded
from trainmake.pipeline.graph import State
from trainmake.stages.model.stage import Model

_EXPLORER_BYTES = 6_000_000
"""The size budget for all of the interactive explorers, each of which embeds a model's weights."""
_FEW_MODELS = 10
"""With at most this many models, the first explorer is included even if it exceeds the budget."""


def render(state: State) -> str:
    graph = state.graph
    hide = privacy.hider(graph.config.model_dump(mode="json"))
    templates = jinja2.Environment(
        finalize=lambda value: hide(value) if type(value) is str else value,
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
        "plain": shipping.plain,
        "figure_name": console.figure_name,
        "examples": examples,
        "printable": lambda value: console.printable(str(value)),
    }
    ranked = rankings(state)
    places = {each.name: n for ranking in ranked for n, each in enumerate(ranking.places)}
    order = {name: n for n, name in enumerate(graph.config.models)}
    order |= {each.name: order[r.places[0].name] for r in ranked for each in r.places}
    names = sorted(order, key=lambda name: (order[name], places.get(name, 0)))
    models = {name: model(state, name, len(names)) for name in names}
    # Models with a file come first, and those that are not finished last.
    to_ship = _to_ship(list(models.values()))
    first = {each["name"] for each in to_ship}
    names.sort(key=lambda n: (n not in first, not models[n]["shipped"], not models[n]["summary"]))
    models = {name: models[name] for name in names}
    _add_explorers(state, [models[name] for name in sorted(names, key=lambda n: places.get(n, 0))])
    return templates.get_template("page.html").render(
        title=_title(to_ship or list(models.values())),
        folder=Path.cwd().name,
        version=__version__,
        diagram=diagram.layout(state),
        datasets=[dataset(state, name) for name in graph.config.datasets],
        models=list(models.values()),
        shipping=to_ship,
        leading=[each for name, each in models.items() if places.get(name, 0) < 3],
        scripts=dict.fromkeys(m["script"] for m in models.values() if m["explorer"]),
        rankings=[(ranking, _together(ranking, models)) for ranking in ranked],
    )


def _title(models: list[dict[str, Any]]) -> str:
    """Say what the models do, or else name them."""
    purposes = dict.fromkeys(each["purpose"] or each["name"] for each in models)
    return " · ".join(purposes) or "No model yet"


def _to_ship(models: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return, for each question that is asked of a dataset, the model with a file that is best on val.

    A file that needs a backbone beside it, and then a teacher's, is chosen only if there is no other.
    """
    rivals = defaultdict(list)
    for each in (each for each in models if each["shipped"]):
        rivals[each["dataset"] or each["name"], each["metric"], bool(each["distances"])].append(
            each
        )

    def fitness(each: dict[str, Any]) -> tuple[bool, bool, float]:
        return not each["shipped"]["needs_backbone"], not each["teaches"], each["merit"]

    return [max(some, key=fitness) for some in rivals.values()]


def _add_explorers(state: State, models: list[dict[str, Any]]) -> None:
    """Add an explorer to each model that has one, in order, until the size budget is spent."""
    used = 0
    for each in models:
        name = each["name"]
        if each["summary"] and (make := state.graph.config.models[name].explorer):
            html, script = pkgutil.resolve_name(make)(name, state.graph.job(Model, name).path)
            first = not used and len(models) <= _FEW_MODELS
            used = used + len(html)
            if used > _EXPLORER_BYTES and not first:
                return
            each |= {"explorer": html, "script": script}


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
