"""`trainmake status`."""

import contextlib
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from trainmake import console
from trainmake.cli import gc
from trainmake.cli.options import graph_of
from trainmake.cli.result import CONDITION_MET, Result
from trainmake.cli.tables import print_records, print_table
from trainmake.errors import UserError
from trainmake.overview.progress import Progress
from trainmake.overview.ranking import exports_of, rankings
from trainmake.pipeline.changes import what_changed
from trainmake.pipeline.graph import State
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index, contents_of
from trainmake.stages.model.stage import Model
from trainmake.stages.model.training import Training
from trainmake.tables import changes
from trainmake.train.run import Run, runs

_LEFT_OVER = "stale: nothing in the config makes it now"
_MOST_READ_AGAIN = 50_000
"""For a dataset with more items, only the names, sizes and times of the files are compared."""


def run(arguments: Namespace) -> Result:
    state = State(graph := graph_of(arguments))
    if is_running := state.store.is_claimed():
        print("snakemake is running in this folder.\n")
    models = {name: graph.job(Model, name) for name in graph.config.models}
    progress = {name: Progress.of(model, state) for name, model in models.items()}
    about = {name: _model_facts(models[name], each, state) for name, each in progress.items()}
    print_table(
        ["model", "state", "step", "metric", "time left"],
        [_model_row(name, facts) for name, facts in about.items()],
    )
    for ranking in (ranked := rankings(state)):
        print(f"{ranking.recipe} models on {ranking.dataset}, best first:")
        print_records(ranking.rows())
    new_data = list(_new_data(state, arguments.threads))
    print_table(["dataset", "since it was indexed"], new_data)
    problems, leftovers = list(_problems(state)), list(_leftovers(state))
    print_table(["not up to date", "why"], problems + [(path, _LEFT_OVER) for path in leftovers])
    in_use = {run.id for each in progress.values() for run in each.runs}
    stored = [_run_row(run, run.id in in_use, models, state) for run in runs(state.store)]
    print_table(["run", "model", "step", ""], sorted(stored, key=lambda row: row[1]))
    if advice := gc.advice(graph, arguments.threads):
        print(advice)
    # A bare `snakemake` rebuilds only what the config lists, so nothing else may fail a pipeline.
    listed = {str(stage.path) for stage in graph.listed}
    is_stale = any(path in listed for path, _ in problems)
    facts = {
        "up_to_date": not is_stale,
        "running": is_running,
        "models": about,
        "rankings": [[each.name for each in ranking.places] for ranking in ranked],
        "changed_data": dict(new_data),
        "stale": dict(problems),
        "left_over": leftovers,
        "runs": [
            {"id": id_, "model": model, "current": id_ in in_use} for id_, model, *_ in stored
        ],
    }
    return Result(facts, CONDITION_MET if arguments.fail_if_stale and is_stale else 0)


def _model_facts(model: Model, progress: Progress, state: State) -> dict[str, Any]:
    summary = done.summary if (done := state.current(model)) else {}
    scores = {key: each for key, each in summary.items() if key.startswith(("val_", "test_"))}
    exports = exports_of(state, model.spec.name).items()
    return {
        "state": progress.condition,
        "step": progress.step,
        "steps": progress.steps,
        "seconds_left": progress.seconds_left,
        "metric": summary.get("metric"),
        "scores": scores or progress.latest(),
        "exports": {
            file: {"bytes": meta.files[file].bytes, "scores": meta.summary.get("scores")}
            for file, meta in exports
        },
    }


def _model_row(name: str, facts: dict[str, Any]) -> list[str]:
    scores, left = facts["scores"], facts["seconds_left"]
    shown = [facts["metric"]] if facts["metric"] else list(scores)
    return [
        name,
        facts["state"],
        f"{facts['step']}/{facts['steps']}" if facts["steps"] and facts["state"] != "stale" else "",
        ", ".join(f"{console.figure_name(key)} {scores[key]:.4g}" for key in shown),
        "" if left is None else console.duration(left),
    ]


def _new_data(state: State, threads: int) -> Iterator[tuple[str, str]]:
    """Yield a row for each dataset that changed since indexing. The next run reuses the new hashes."""
    for index in Index.listed(state.graph):
        assert isinstance(index, Index)
        if state.published(index) and not state.current(index) and index.is_at_hand(state.store):
            with contextlib.suppress(UserError, OSError):
                yield (
                    index.name,
                    _changes(index, Worker.of(state.graph.plan, threads, publishes=False)),
                )


def _changes(index: Index, worker: Worker) -> str:
    result = worker.result(index)
    if result.meta.summary["n_items"] > _MOST_READ_AGAIN and (stats := index.files_then_and_now()):
        return changes.of_files(*stats) or "the same files"
    before = contents_of(result)
    index.examine(worker)
    return changes.described(before, index.contents) or "the same items"


def _problems(state: State) -> Iterator[tuple[str, str]]:
    """Yield the path and problem of each result, in the config or in results/, that is not up to date."""
    published = dict(state.graph.published())
    for stage in dict.fromkeys([*state.graph.listed, *filter(None, published.values())]):
        if not isinstance(stage, Training) and (problem := state.problem(stage)):
            yield str(stage.path), problem


def _leftovers(state: State) -> Iterator[str]:
    return (str(path)[: -len(".meta.json")] for path, stage in state.graph.published() if not stage)


def _run_row(run: Run, in_use: bool, models: dict[str, Model], state: State) -> list[str]:
    about, note = run.about(), "current" if in_use else "set aside"
    first = about["first_step"]
    for phase in models[about["model"]].phases if about["model"] in models else []:
        if not in_use and phase.first_step == first and (wanted := state.wanted(phase)):
            note += f": since then, {what_changed(about, wanted.model_dump())}"
    steps = f"{first + run.step()}/{first + about['settings']['steps']}"
    return [run.id, about["model"], steps, note]
