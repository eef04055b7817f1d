"""`trainmake check`: find faults in the config and data, and estimate costs, before any long work."""

import json
import shutil
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console, layout
from trainmake.artifact import files, publish
from trainmake.cli import boxes, masks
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
from trainmake.tables.index import Contents, Item, file_of, name_of
from trainmake.tables.rows import Array

_DECODED, _DRAWN = 5000, 12
_SQUARE = imagefile.Preprocessing(fit="pad", size=400)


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
                indexes[name], datasets[name] = _check_dataset(worker, graph, name, models)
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


def _check_dataset(
    worker: Worker, graph: Graph, name: str, models: list[str]
) -> tuple[dict[str, str], dict[str, Any]]:
    """Index and check a dataset, and print its contents. Return the paths of its index and data, and its facts."""
    index = graph.job(Index, name)
    index.describe(meta := index.identify(worker))
    print_contents(index.contents, index.hidden)
    contents, stem = index.contents, graph.results.root / "check" / name
    facts, tasks = contents_facts(contents), set(index.tasks.values())
    if contents.layout.get("has_boxes") and tasks != {"segmentation"}:
        boxes.print_counts(contents)
        _draw_some(index, "boxes", boxes.drawn, Path(f"{stem}-boxes.png"), worker.threads)
    if contents.layout.get("mask_classes") and tasks != {"detection"}:
        facts["pixel_shares"] = masks.shares(contents, index.root(), worker.threads)
        _draw_some(index, "mask", masks.drawn, Path(f"{stem}-masks.png"), worker.threads)
    result = publish.Result(worker.store.entry(meta.fingerprint).folder, meta, worker.store)
    for model in (model for model in models if model in index.tasks):
        advice = graph.config.models[model].data_advice(index.contents.items)
        for warning in [*index.require_targets(result, model), *advice]:
            console.warn(f"{model}: {warning}")
    if isinstance(index.dataset, PictureDataset):
        _check_pictures(index, index.dataset, result, worker.threads)
    return {"index": str(result.folder), "data": str(index.root())}, facts


def _draw_some(
    index: Index,
    target: str,
    drawn: Callable[[Contents, Path, Item, Array], Array],
    path: Path,
    threads: int,
) -> None:
    """Draw the targets of some photos, first of those whose orientation was guessed."""
    contents, root, guessed = index.contents, index.root(), set(index.contents.worth_a_look)
    having = [item for item in contents.items if item.get(target)]
    chosen = [item for item in having if file_of(item) in guessed][: _DRAWN // 2]
    others = [item for item in having if item not in chosen]
    chosen += [others[place] for place in sheets.spread(len(others), _DRAWN - len(chosen))]
    outcomes = loader.decoded(root, ([item] for item in chosen), _SQUARE, threads)
    squares = [
        drawn(contents, root, item, outcome.values["images"])
        for item, (outcome,) in zip(chosen, outcomes, strict=True)
        if not outcome.reason
    ]
    if squares:
        sheets.save(path, sheets.grid(np.stack(squares), 4))
        what = path.stem.rpartition("-")[2]
        console.say(
            f"{path} shows the {what} of {len(squares)} photos. See that they lie on their objects"
        )


def _check_pictures(
    index: Index, dataset: PictureDataset, result: publish.Result, threads: int
) -> None:
    everything = list(result.lines("items.jsonl"))
    items = [everything[place] for place in sheets.spread(len(everything), _DECODED)]
    how = imagefile.Preprocessing(fit="crop", size=8, max_pixels=dataset.max_pixels)
    outcomes = loader.decoded(index.root(), ([item] for item in items), how, threads)
    pairs = zip(items, outcomes, strict=True)
    unusable = [f"{name_of(item)} ({each.reason})" for item, (each,) in pairs if each.reason]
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
