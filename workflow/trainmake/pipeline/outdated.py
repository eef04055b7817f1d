"""Stopping a run that would train a model again only because trainmake's version has changed."""

from collections.abc import Iterator
from typing import Any, cast

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.errors import UserError, examples
from trainmake.pipeline.carryover import CarryOver
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.judge import changed_since
from trainmake.pipeline.stage import Stage
from trainmake.train.run import Run


def _unmatched(graph: Graph, name: str) -> Iterator[str]:
    """Yield the fingerprints of a model's result and last run, if another version made them otherwise."""
    folder = graph.results.root / "models" / name

    def is_matched(kind: str, version: int | None, settings: dict[str, Any]) -> bool:
        model = cast(Stage, graph.find(folder / "meta.json"))
        own = (each for each in model.lineage() if each.wildcards.get("model") == name)
        alike = (each for each in own if (each.kind, each.version) == (kind, version))
        return any(not changed_since(stage, settings) for stage in alike)

    meta = Meta.read(folder / "meta.json")
    is_foreign = meta and meta.run.get("versions", {}).get("trainmake") != __version__
    if meta and is_foreign and not is_matched(meta.stage, meta.version, meta.settings):
        yield meta.fingerprint

    live = files.read_json(folder / "live" / "run.json")
    if live:
        run = Run(graph.results.store.entry(live["fingerprint"]))
        about = run.about()
        is_foreign = about and run.step() and about.get("trainmake") != __version__
        if is_foreign and not is_matched("train", about.get("version"), about["settings"]):
            yield run.entry.fingerprint


def why_outdated(graph: Graph) -> str | None:
    """Return why the work folder needs `trainmake upgrade`, or None if it does not."""
    carried = CarryOver.read(graph.results.store)
    if carried.is_under_way:
        return "`trainmake upgrade --yes` was stopped before its end. Run it again."
    names = [
        name
        for name in graph.config.models
        if any(carried.reviewed.get(each) != __version__ for each in _unmatched(graph, name))
    ]
    if not names:
        return None
    return (
        f"another version of trainmake made {examples(names)}, and this one would train anew. "
        "Run `trainmake upgrade`, which keeps that work."
    )


def require_upgraded(graph: Graph) -> None:
    reason = why_outdated(graph)
    if reason:
        raise UserError(reason)
