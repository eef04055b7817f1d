"""What `trainmake status` finds: each model's progress, changed data, stale results and stored runs."""

import contextlib
from collections.abc import Iterator
from typing import Any

from trainmake.errors import UserError
from trainmake.overview.progress import ModelProgress
from trainmake.overview.ranking import exports_of
from trainmake.pipeline.changes import what_changed
from trainmake.pipeline.graph import State
from trainmake.pipeline.worker import Worker
from trainmake.stages.index import Index, contents_of
from trainmake.stages.model import verdict
from trainmake.stages.model.stage import Model
from trainmake.stages.model.training import Training
from trainmake.targets import changes
from trainmake.train.run import Run

_MOST_READ_AGAIN = 50_000
"""For a dataset with more items, only the names, sizes and times of the files are compared."""


def model_facts(model: Model, progress: ModelProgress, state: State) -> dict[str, Any]:
    done = state.current(model)
    summary = done.summary if done else {}
    scores = {key: each for key, each in summary.items() if key.startswith(("val_", "test_"))}
    exports = exports_of(state, model.spec.name).items()
    return {
        "state": progress.condition,
        "step": progress.step,
        "steps": progress.steps,
        "seconds_left": progress.seconds_left,
        "metric": verdict.ranked_metric(summary),
        "scores": scores or progress.latest(),
        "exports": {
            file: {"bytes": meta.files[file].bytes, "scores": meta.summary.get("scores")}
            for file, meta in exports
        },
    }


def changed_data(state: State, threads: int) -> Iterator[tuple[str, str]]:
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


def stale_results(state: State) -> Iterator[tuple[str, str]]:
    """Yield the path and problem of each result, in the config or in results/, that is not up to date."""
    published = dict(state.graph.published())
    for stage in dict.fromkeys([*state.graph.listed, *filter(None, published.values())]):
        if not isinstance(stage, Training) and (problem := state.problem(stage)):
            yield str(stage.path), problem


def leftovers(state: State) -> Iterator[str]:
    """Yield the path of each result that nothing in the config makes."""
    return (str(path)[: -len(".meta.json")] for path, stage in state.graph.published() if not stage)


def describe_run(run: Run, in_use: bool, models: dict[str, Model], state: State) -> list[str]:
    """Return a run's id, its model, its steps, and whether it is current or why not."""
    about, note = run.about(), "current" if in_use else "set aside"
    first = about["first_step"]
    for phase in models[about["model"]].phases if about["model"] in models else []:
        if not in_use and phase.first_step == first and (wanted := state.wanted(phase)):
            note += f": since then, {what_changed(about, wanted.model_dump())}"
    steps = f"{first + run.step()}/{first + about['settings']['steps']}"
    return [run.id, about["model"], steps, note]
