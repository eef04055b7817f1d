"""`trainmake status`."""

from argparse import Namespace
from typing import Any

from trainmake import console
from trainmake.cli.options import graph_of
from trainmake.cli.reply import CONDITION_MET, Reply
from trainmake.cli.tables import print_records, print_table
from trainmake.overview import status
from trainmake.overview.progress import ModelProgress
from trainmake.overview.ranking import rankings
from trainmake.pipeline.garbage import freeable_bytes
from trainmake.pipeline.graph import State
from trainmake.stages.model.stage import Model
from trainmake.train.run import runs

_LEFT_OVER = "stale: nothing in the config makes it now"
_WORTH_FREEING_BYTES = 500_000_000


def run(arguments: Namespace) -> Reply:
    graph = graph_of(arguments)
    state = State(graph)
    is_running = state.store.is_claimed()
    if is_running:
        print(console.printable(f"snakemake is running in {state.store.claimant()}."), end="\n\n")
    models = {name: graph.job(Model, name) for name in graph.config.models}
    progress = {name: ModelProgress.of(model, state) for name, model in models.items()}
    about = {name: status.model_facts(models[name], each, state) for name, each in progress.items()}
    print_table(
        ["model", "state", "step", "metric", "time left"],
        [_model_row(name, facts) for name, facts in about.items()],
    )
    ranked = rankings(state)
    for ranking in ranked:
        print(f"{ranking.recipe} models on {ranking.dataset}, best first:")
        print_records(ranking.rows())
    new_data = list(status.changed_data(state, arguments.threads))
    print_table(["dataset", "since it was indexed"], new_data)
    problems, leftovers = list(status.stale_results(state)), list(status.leftovers(state))
    print_table(["not up to date", "why"], problems + [(path, _LEFT_OVER) for path in leftovers])
    in_use = {run.id for each in progress.values() for run in each.runs}
    stored = [
        status.describe_run(run, run.id in in_use, models, state) for run in runs(state.store)
    ]
    print_table(["run", "model", "step", ""], sorted(stored, key=lambda row: row[1]))
    freeable = freeable_bytes(graph, arguments.threads, at_least=_WORTH_FREEING_BYTES)
    if freeable:
        print(f"`trainmake gc --yes` would free {console.size(freeable)}.")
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
    return Reply(facts, CONDITION_MET if arguments.fail_if_stale and is_stale else 0)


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
