"""`trainmake status`."""

import contextlib
from argparse import Namespace
from collections.abc import Iterator

from trainmake import console
from trainmake.cli import gc
from trainmake.cli.options import graph_of
from trainmake.cli.tables import print_records, print_table
from trainmake.errors import UserError
from trainmake.overview.progress import Progress
from trainmake.overview.ranking import rankings
from trainmake.pipeline.changes import what_changed
from trainmake.pipeline.graph import State
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index, contents_of
from trainmake.stages.model.stage import Model
from trainmake.stages.model.training import Training
from trainmake.tables import changes
from trainmake.train.run import Run, runs


def run(arguments: Namespace) -> None:
    state = State(graph := graph_of(arguments))
    if state.store.is_claimed():
        print("snakemake is running in this folder.\n")
    models = {name: graph.job(Model, name) for name in graph.config.models}
    progress = {model: Progress.of(model, state) for model in models.values()}
    print_table(
        ["model", "state", "step", "metric", "time left"],
        [_model_row(model, each, state) for model, each in progress.items()],
    )
    for ranking in rankings(state):
        print(f"{ranking.recipe} models on {ranking.dataset}, best first:")
        print_records(ranking.rows())
    print_table(["dataset", "since it was indexed"], list(_new_data(state, arguments.threads)))
    print_table(["not up to date", "why"], list(_problems(state)))
    in_use = {run.id for each in progress.values() for run in each.runs}
    stored = [_run_row(run, run.id in in_use, models, state) for run in runs(state.store)]
    print_table(["run", "model", "step", ""], sorted(stored, key=lambda row: row[1]))
    if advice := gc.advice(graph, arguments.threads):
        print(advice)


def _model_row(model: Model, progress: Progress, state: State) -> list[str]:
    figures = progress.latest()
    if (done := state.current(model)) and (metric := done.summary.get("metric")):
        figures = {metric: done.summary[metric]}
    counts = progress.steps and progress.condition != "stale"
    return [
        model.spec.name,
        progress.condition,
        f"{progress.step}/{progress.steps}" if counts else "",
        ", ".join(f"{console.figure_name(key)} {value:.4g}" for key, value in figures.items()),
        "" if progress.seconds_left is None else console.duration(progress.seconds_left),
    ]


def _new_data(state: State, threads: int) -> Iterator[list[str]]:
    """Yield a row for each dataset that changed since indexing. The next run reuses the new hashes."""
    for index in Index.listed(state.graph):
        assert isinstance(index, Index)
        if state.published(index) and not state.current(index) and index.is_at_hand(state.store):
            with contextlib.suppress(UserError, OSError):
                worker = Worker.of(state.graph.plan, threads, publishes=False)
                before = contents_of(worker.result(index))
                index.examine(worker)
                yield [index.name, changes.described(before, index.contents) or "the same items"]


def _problems(state: State) -> Iterator[list[str]]:
    """Yield the path and problem of each result, in the config or in results/, that is not up to date."""
    published = dict(state.graph.published())
    for stage in dict.fromkeys([*state.graph.listed, *filter(None, published.values())]):
        if not isinstance(stage, Training) and (problem := state.problem(stage)):
            yield [str(stage.path), problem]
    for path in (path for path, stage in published.items() if stage is None):
        yield [str(path)[: -len(".meta.json")], "stale: nothing in the config makes it now"]


def _run_row(run: Run, in_use: bool, models: dict[str, Model], state: State) -> list[str]:
    about, note = run.about(), "current" if in_use else "set aside"
    first = about["first_step"]
    for phase in models[about["model"]].phases if about["model"] in models else []:
        if not in_use and phase.first_step == first and (wanted := state.wanted(phase)):
            note += f": since then, {what_changed(about, wanted.model_dump())}"
    steps = f"{first + run.step()}/{first + about['settings']['steps']}"
    return [run.id, about["model"], steps, note]
