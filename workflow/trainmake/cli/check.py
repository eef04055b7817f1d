"""`trainmake check`: find the faults, and the cost, before any long work."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from trainmake import console
from trainmake.artifact import files, locks
from trainmake.artifact.publish import Result
from trainmake.artifact.stage import RESULTS, Stage
from trainmake.artifact.store import RUN_LOCK, STORE, Entry
from trainmake.cli.options import graph_of
from trainmake.cli.tables import print_table
from trainmake.config.datasets import Pictures
from trainmake.data import decode, pictures, sheets
from trainmake.errors import UserError, examples
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.jobs import index
from trainmake.pipeline.jobs.worker import Worker

_DECODED = 5000


def run(arguments: Namespace) -> int:
    graph = graph_of(arguments, *arguments.models)
    models, config = arguments.models or list(graph.config.models), graph.config
    datasets = (
        {config.models[name].dataset(config) for name in models}
        if arguments.models
        else set(config.datasets)
    )
    list(graph.stages())
    plan, faulty = graph.plan.save(), set()
    indexes: dict[str, dict[str, str]] = {}
    print("The config is valid.")
    with locks.attempt(RUN_LOCK) as alone:
        if not alone:
            raise UserError(
                "snakemake is running in this folder, which would spoil the timings. `trainmake status` shows its progress."
            )
        for name in (name for name in config.datasets if name in datasets):
            try:
                indexes[name] = _check_dataset(
                    Worker(graph, arguments.threads, publishes=False), graph.index(name)
                )
            except UserError as fault:
                console.error(str(fault))
                faulty.add(name)
        rows = [
            _estimate(graph, plan, name, indexes)
            for name in models
            if config.models[name].dataset(config) not in faulty
        ]
    print()
    print_table(["model", "disk", "memory", "time"], [row for row in rows if row])
    print(
        f"Each is from nothing, with its caches, on this machine. {console.size(shutil.disk_usage(RESULTS).free)} of disk is free."
    )
    return int(bool(faulty) or None in rows)


def _check_dataset(worker: Worker, stage: Stage) -> dict[str, str]:
    """Returns where the index and the data are."""
    name = stage.args["dataset"]
    dataset, meta = worker.graph.config.datasets[name], index.run(worker, stage)
    result = Result(Entry(meta.fingerprint).folder, meta)
    if isinstance(dataset, Pictures):
        _check_pictures(name, dataset, result, worker.threads)
    return {"index": str(result.folder), "data": str(index.root_of(dataset))}


def _check_pictures(name: str, dataset: Pictures, result: Result, threads: int) -> None:
    everything = list(result.lines("items.jsonl"))
    items = [everything[place] for place in sheets.spread(len(everything), _DECODED)]
    how = decode.Preprocessing(fit="crop", size=8, max_pixels=dataset.max_pixels)
    outcomes = pictures.decoded(index.root_of(dataset), ([item] for item in items), how, threads)
    unusable = [
        f"{item['id']} ({outcome.reason})"
        for item, (outcome,) in zip(items, outcomes, strict=True)
        if outcome.reason
    ]
    sample = "" if len(items) == len(everything) else "a sample of "
    found = f"{name}: {len(unusable)} unusable of {sample}{len(items)}{': ' * bool(unusable)}{examples(unusable, 10)}"
    if len(unusable) == len(items) or len(unusable) > dataset.max_skipped * len(items):
        raise UserError(f"{found}. That is more than `max_skipped` ({dataset.max_skipped}).")
    console.say(found)


def _estimate(
    graph: Graph, plan: Path, name: str, indexes: dict[str, dict[str, str]]
) -> list[str] | None:
    stages = list(graph.model(name).lineage())
    if missing := [
        graph.plan.missing[key]
        for stage in stages
        if (key := stage.args.get("key", "")) in graph.plan.missing
    ]:
        console.error(missing[0])
        return None
    if graph.config.models[name].dataset(graph.config) is None:
        return [name, "", "", "not estimated: it has no data, and is only exported"]
    console.say(f"{name}: trying a few steps")
    with tempfile.TemporaryDirectory(dir=STORE, prefix="trial-") as scratch:
        files.write_json(Path(scratch, "indexes.json"), indexes)
        command = [sys.executable, "-P", "-m", "trainmake", "trial", str(plan), name]
        trial = subprocess.run(
            command, env={**os.environ, "TRAINMAKE_TRIAL": scratch}, capture_output=True, text=True
        )
    if trial.returncode:
        console.error(
            f"{name}: {trial.stderr.rpartition('error: ')[2].strip() or 'its trial was killed, most likely for memory'}"
        )
        return None
    cost = json.loads(trial.stdout.splitlines()[-1])
    seconds, size = (
        sum(stage[key] for stage in cost["stages"].values()) for key in ("seconds", "bytes")
    )
    return [
        name,
        console.size(size),
        console.size(cost["memory_mb"] * 1e6),
        f"{seconds:.0f} s" if seconds < 600 else console.duration(seconds),
    ]
