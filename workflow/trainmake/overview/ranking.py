"""Models that can be compared, best first, for `status` and the report."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from trainmake import console
from trainmake.artifact.meta import Meta
from trainmake.overview import shipping
from trainmake.pipeline.graph import State
from trainmake.stages.export import Export
from trainmake.stages.model.stage import Model
from trainmake.stages.model.verdict import on_test
from trainmake.tasks.registry import higher_is_better


@dataclass(frozen=True)
class Placed:
    name: str
    differing: dict[str, Any]
    """This model's values for the settings that differ among the ranked models."""
    score: float | None
    """The model's metric, or None until the model is finished."""
    test_score: float | None
    """The same on the test split. It is the one to quote, because `score` chose the winner."""
    distance: float | None
    """How far a generator's samples are from the held-out photos, where that was measured."""
    bytes: int | None
    latency_ms: float | None
    """`bytes` and `latency_ms` are those of the smallest export, in its first runtime."""

    def row(self, metric: str, test_metric: str | None, *, with_distance: bool) -> dict[str, str]:
        distance = "" if self.distance is None else f"{self.distance:.3g}"
        tested = "" if self.test_score is None else f"{self.test_score:.4g}"
        return {
            "model": self.name,
            **{k: v if isinstance(v, str) else json.dumps(v) for k, v in self.differing.items()},
            **({"samples' distance": distance} if with_distance else {}),
            console.figure_name(metric): "" if self.score is None else f"{self.score:.4g}",
            **({console.figure_name(test_metric): tested} if test_metric else {}),
            "size": console.size(self.bytes) if self.bytes else "",
            "latency": f"{self.latency_ms:.3g} ms" if self.latency_ms else "",
        }


@dataclass(frozen=True)
class Ranking:
    recipe: str
    dataset: str
    metric: str
    test_metric: str
    places: list[Placed]

    def rows(self) -> list[dict[str, str]]:
        measured = any(each.distance is not None for each in self.places)
        tested = any(each.test_score is not None for each in self.places)
        test_metric = self.test_metric if tested else None
        return [each.row(self.metric, test_metric, with_distance=measured) for each in self.places]


def exports_of(state: State, name: str) -> dict[str, Meta]:
    """Return the record of each of a model's configured exports that is current, by file name."""
    formats = state.graph.config.models[name].export.formats
    stages = (state.graph.job(Export, name, each) for each in formats)
    return {stage.target: meta for stage in stages if (meta := state.current(stage))}


def rankings(state: State) -> list[Ranking]:
    """Return a ranking for each recipe and dataset that has several models and at least one score."""
    config, groups = state.graph.config, defaultdict(list)
    for name, model in config.models.items():
        if not model.only_teaches:
            groups[model.recipe, model.dataset(config)].append(name)
    found = (
        _ranked(state, recipe, dataset, names)
        for (recipe, dataset), names in groups.items()
        if dataset and len(names) > 1
    )
    return [ranking for ranking in found if ranking]


def _ranked(state: State, recipe: str, dataset: str, names: list[str]) -> Ranking | None:
    metas = {name: state.current(state.graph.job(Model, name)) for name in names}
    summaries = {name: meta.summary for name, meta in metas.items() if meta}
    first = next((each for each in summaries.values() if "metric" in each), None)
    if first is None:
        return None
    metric = first["metric"]
    settings = {name: state.graph.config.models[name].model_dump(mode="json") for name in names}
    one, *others = settings.values()
    keys = [key for key in one if key != "export" and any(each[key] != one[key] for each in others)]
    places = []
    for name in names:
        sizes = [
            (meta.files[file].bytes, shipping.timing(meta.summary)[1])
            for file, meta in exports_of(state, name).items()
        ]
        differing = {key: settings[name][key] for key in keys}
        summary = summaries.get(name, {})
        score, distance = summary.get(metric), summary.get("kernel_distance", {}).get("samples")
        places.append(
            Placed(
                name,
                differing,
                score,
                summary.get(on_test(first)),
                distance,
                *min(sizes, default=(None, None)),
            )
        )
    sign = -1 if higher_is_better(first) else 1
    places.sort(key=lambda each: (each.score is None, sign * (each.score or 0)))
    # Distances come first, but can be compared only if every finished model used the same features.
    spaces = {state.graph.config.models[name].references().distance_features for name in summaries}
    if len(spaces) == 1 and None not in spaces:
        places.sort(key=lambda each: (each.distance is None, each.distance or 0))
    return Ranking(recipe, dataset, metric, on_test(first), places)
