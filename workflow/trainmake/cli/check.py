"""`trainmake check`: find faults in the config and data, and estimate costs, before any long work."""

import json
import shutil
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from trainmake import console, layout
from trainmake.artifact import files, publish
from trainmake.cli import boxes
from trainmake.cli.contents import contents_facts, print_contents
from trainmake.cli.options import graph_of
from trainmake.cli.result import Result
from trainmake.cli.tables import print_table
from trainmake.datasets.base import PictureDataset
from trainmake.decoders import imagefile, loader
from trainmake.drawing import sheets
from trainmake.errors import UserError, examples
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index
from trainmake.stages.model.stage import Model

_DECODED = 5000


def run(arguments: Namespace) -> Result:
    graph = graph_of(arguments, *arguments.models)
    models, config = arguments.models or list(graph.config.models), graph.config
    wanted = {config.models[name].dataset(config) for name in arguments.models} or config.datasets
    datasets: dict[str | None, dict[str, Any]] = {}
    indexes: dict[str, dict[str, str]] = {}
    print("The config is valid.")
    with graph.results.store.claim() as alone, console.recorded_warnings() as warnings:
        if not alone:
            raise UserError(
                "snakemake is running in this folder, which would spoil the timings. `trainmake status` shows its progress."
            )
        for name in (name for name in config.datasets if name in wanted):
            try:
                worker = Worker.of(graph.plan, arguments.threads, publishes=False)
                indexes[name] = _check_dataset(worker, graph, name, models)
                datasets[name] = contents_facts(graph.job(Index, name).contents)
            except UserError as fault:
                datasets[name] = _reported(str(fault))
        sound = (
            n for n in models if "error" not in datasets.get(config.models[n].dataset(config), {})
        )
        costs = {name: _estimate(graph, name, indexes) for name in sound}
    if rows := [_row(graph, name, cost) for name, cost in costs.items() if "error" not in cost]:
        print()
        print_table(["model", "disk", "memory", "time"], rows)
        free = console.size(shutil.disk_usage(graph.results.root).free)
        print(f"Each is from nothing, with its caches, on this machine. {free} of disk is free.")
    failed = any("error" in each for each in (*datasets.values(), *costs.values()))
    facts = {"ok": not failed, "datasets": datasets, "models": costs, "warnings": warnings}
    return Result(facts, int(failed))


def _reported(message: str) -> dict[str, Any]:
    console.error(message)
    return {"error": message}


def _check_dataset(worker: Worker, graph: Graph, name: str, models: list[str]) -> dict[str, str]:
    """Index and check a dataset, print its contents, and return the paths of its index and data."""
    index = graph.job(Index, name)
    index.describe(meta := index.identify(worker))
    print_contents(index.contents, index.hidden)
    if index.contents.layout.get("has_boxes"):
        boxes.print_counts(index.contents)
        picture = graph.results.root / "check" / f"{name}-boxes.png"
        boxes.draw_some(index.contents, index.root(), picture, worker.threads)
    result = publish.Result(worker.store.entry(meta.fingerprint).folder, meta, worker.store)
    for model in (model for model in models if model in index.tasks):
        advice = graph.config.models[model].data_advice(index.contents.items)
        for warning in [*index.require_targets(result, model), *advice]:
            console.warn(f"{model}: {warning}")
    if isinstance(index.dataset, PictureDataset):
        _check_pictures(index, index.dataset, result, worker.threads)
    return {"index": str(result.folder), "data": str(index.root())}


def _check_pictures(
    index: Index, dataset: PictureDataset, result: publish.Result, threads: int
) -> None:
    everything = list(result.lines("items.jsonl"))
    items = [everything[place] for place in sheets.spread(len(everything), _DECODED)]
    how = imagefile.Preprocessing(fit="crop", size=8, max_pixels=dataset.max_pixels)
    outcomes = loader.decoded(index.root(), ([item] for item in items), how, threads)
    pairs = zip(items, outcomes, strict=True)
    unusable = [f"{item['id']} ({each.reason})" for item, (each,) in pairs if each.reason]
    sample = "" if len(items) == len(everything) else "a sample of "
    found = f"{index.name}: {len(unusable)} unusable of {sample}{len(items)}{': ' * bool(unusable)}{examples(unusable, 10)}"
    if len(unusable) == len(items) or len(unusable) > dataset.max_skipped * len(items):
        raise UserError(f"{found}. That is more than `max_skipped` ({dataset.max_skipped}).")
    console.say(found)


def _estimate(graph: Graph, name: str, indexes: dict[str, dict[str, str]]) -> dict[str, Any]:
    """Return the model's costs, or its `error`, or nothing if it has no data."""
    stages = graph.job(Model, name).lineage()
    if missing := [problem for stage in stages if (problem := stage.missing_input())]:
        return _reported(missing[0])
    if graph.config.models[name].dataset(graph.config) is None:
        return {}
    console.say(f"{name}: trying a few steps")
    with tempfile.TemporaryDirectory(dir=graph.results.store.root, prefix="trial-") as scratch:
        files.write_json(Path(scratch, "indexes.json"), indexes)
        command = layout.command("trial", graph.plan.save(), name, scratch)
        trial = subprocess.run(command, capture_output=True, text=True)
    if trial.returncode:
        said = trial.stderr.rpartition("error: ")[2].strip().splitlines()
        failure = _reported(
            f"{name}: {said[0] if said else 'its trial was killed, most likely for memory'}"
        )
        console.write_lines(*said[1:])
        return failure
    return json.loads(trial.stdout.splitlines()[-1])


def _row(graph: Graph, name: str, cost: dict[str, Any]) -> list[str]:
    if not cost:
        return [name, "", "", "not estimated: it has no data, and is only exported"]
    seconds = cost["seconds"]
    time = f"{seconds:.0f} s" if seconds < 600 else console.duration(seconds)
    time += f" without {graph.config.device}, which is not here" * cost["lacks_device"]
    return [name, console.size(cost["bytes"]), console.size(cost["memory_mb"] * 1e6), time]
