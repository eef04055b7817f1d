"""`trainmake status`."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact import locks
from trainmake.artifact.store import RUN_LOCK
from trainmake.cli.options import graph_of
from trainmake.cli.tables import print_table
from trainmake.pipeline.changes import what_changed
from trainmake.pipeline.state import State
from trainmake.train.run import runs


def run(arguments: Namespace) -> None:
    state = State(graph := graph_of(arguments))
    if locks.is_held(RUN_LOCK):
        print("snakemake is running in this folder.\n")
    models, in_use = [], set()
    for name in graph.config.models:
        training, done = state.training(name), state.current(graph.model(name))
        in_use |= {run.id for run in training.runs}
        figures = (
            {done.summary["metric"]: done.summary[done.summary["metric"]]}
            if done and "metric" in done.summary
            else training.latest()
        )
        left = (
            "" if done or training.seconds_left is None else console.duration(training.seconds_left)
        )
        step = f"{training.step}/{training.steps}" if training.steps else ""
        condition = "done" if done else "unfinished" if training.step else "to do"
        models.append(
            [
                name,
                condition,
                step,
                ", ".join(f"{key} {value:.4g}" for key, value in figures.items()),
                left,
            ]
        )
    print_table(["model", "state", "step", "metric", "time left"], models)
    problems = [
        [str(stage.path), problem]
        for stage in graph.stages()
        if stage.kind != "train" and (problem := state.problem(stage))
    ]
    print_table(["not up to date", "why"], problems)
    stored = []
    for each in runs():
        about = each.about()
        note = "current" if each.id in in_use else "set aside"
        phases = graph.phases(about["model"]) if about["model"] in graph.config.models else []
        phase = next(
            (phase for phase in phases if phase.args["first_step"] == about["first_step"]), None
        )
        if each.id not in in_use and phase and (wanted := state.resolver.record(phase)):
            note += f": since then, {what_changed(about, wanted.model_dump())}"
        stored.append(
            [
                each.id,
                about["model"],
                f"{about['first_step'] + each.step()}/{about['first_step'] + about['settings']['steps']}",
                note,
            ]
        )
    print_table(["run", "model", "step", ""], sorted(stored, key=lambda row: row[1]))
