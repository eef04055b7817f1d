"""`trainmake check`: find faults in the config and data, and estimate costs, before any long work."""

import shutil
from argparse import Namespace
from typing import Any

from trainmake import console
from trainmake.artifact import publish
from trainmake.checking import datasets, estimates
from trainmake.cli.options import graph_of
from trainmake.cli.reply import Reply
from trainmake.cli.tables import print_table
from trainmake.errors import UserError
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index


def run(arguments: Namespace) -> Reply:
    graph = graph_of(arguments, *arguments.models)
    config, store = graph.config, graph.results.store
    models = arguments.models or list(config.models)
    wanted = {config.models[name].dataset(config) for name in arguments.models} or config.datasets
    found: dict[str | None, dict[str, Any]] = {}
    indexes: dict[str, dict[str, str]] = {}
    costs: dict[str, dict[str, Any]] = {}
    print("The config is valid.")

    with store.claim() as alone, console.recorded_warnings() as warnings:
        if not alone:
            raise UserError(
                f"snakemake is running in {store.claimant()}, which would spoil the timings. `trainmake status` shows its progress."
            )
        for name in (name for name in config.datasets if name in wanted):
            try:
                indexes[name], found[name] = _check_dataset(graph, name, models, arguments.threads)
            except UserError as fault:
                found[name] = _report(fault)
        for name in models:
            try:
                if "error" not in found.get(config.models[name].dataset(config), {}):
                    costs[name] = estimates.estimate(graph, name, indexes)
            except UserError as fault:
                costs[name] = _report(fault)

    rows = [_row(graph, name, cost) for name, cost in costs.items() if "error" not in cost]
    if rows:
        print()
        print_table(["model", "disk", "memory", "time"], rows)
        free = console.size(shutil.disk_usage(graph.results.root).free)
        print(f"Each is from nothing, with its caches, on this machine. {free} of disk is free.")
    failed = any("error" in each for each in (*found.values(), *costs.values()))
    facts = {"ok": not failed, "datasets": found, "models": costs, "warnings": warnings}
    return Reply(facts, int(failed))


def _report(fault: UserError) -> dict[str, Any]:
    console.error(str(fault))
    if isinstance(fault, estimates.TrialFailure):
        console.write_lines(*fault.details)
    return {"error": str(fault)}


def _check_dataset(
    graph: Graph, name: str, models: list[str], threads: int
) -> tuple[dict[str, str], dict[str, Any]]:
    """Index a dataset and print what it holds. Return the paths of its index and data, and its facts."""
    index, store = graph.job(Index, name), graph.results.store
    meta = index.identify(Worker.of(graph.plan, threads, publishes=False))
    index.describe(meta)
    findings = datasets.inspect(index, threads)
    print(flush=True)
    for table in findings.tables:
        print_table(table.header, table.rows)
        if table.footnote:
            print(table.footnote)
    datasets.draw_targets(index, graph.results.root / "check", threads)

    result = publish.Result(store.entry(meta.fingerprint).folder, meta, store)
    for model in (model for model in models if model in index.tasks):
        advice = graph.config.models[model].data_advice(index.contents.items)
        for warning in [*index.require_targets(result, model), *advice]:
            console.warn(f"{model}: {warning}")
    datasets.require_decodable(index, threads)
    return {"index": str(result.folder), "data": str(index.root())}, findings.facts


def _row(graph: Graph, name: str, cost: dict[str, Any]) -> list[str]:
    if not cost:
        return [name, "", "", "not estimated: it has no data, and is only exported"]
    seconds = cost["seconds"]
    time = f"{seconds:.0f} s" if seconds < 600 else console.duration(seconds)
    if cost["lacks_device"]:
        time += f" without {graph.config.device}, which is not here"
    return [name, console.size(cost["bytes"]), console.size(cost["memory_mb"] * 1e6), time]
