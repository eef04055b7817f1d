"""Copying finished work, checkpoints and tags to the remote."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.remote import Faults
from trainmake.artifact.transfer import Transfer
from trainmake.errors import examples
from trainmake.pipeline.graph import Graph, State
from trainmake.pipeline.restoring import restore_lineage
from trainmake.pipeline.retention import needed_by_config, with_starts
from trainmake.pipeline.stage import Stage
from trainmake.pipeline.worker import Worker
from trainmake.train.run import Run

RECORDS = ("index",)
"""The kinds of stage that only list files and their labels, which `diff` needs of a tag."""


@dataclass
class Pushed:
    entries: int = 0
    tags: list[str] = field(default_factory=list)
    unfinished: list[Run] = field(default_factory=list)
    """The runs that have a checkpoint and no end."""
    faults: Faults = field(default_factory=Faults)


def push(
    graph: Graph, transfer: Transfer, names: Sequence[str], threads: int, *, with_work: bool
) -> Pushed:
    """Send the named tags, or with no names every tag and what the config has finished.

    Without `with_work`, no entry that could hold the user's data is sent.
    """
    store, pushed, whole = graph.results.store, Pushed(), []
    for tag in [tags.Tag(graph.results, name) for name in names] or tags.listed(graph.results):
        with pushed.faults.noted():
            whole.append((tag, tag.record()))
    wanted = {each for _, record in whole for each in with_starts(record.lineage, store)}
    if not names:
        with pushed.faults.noted():
            _restore(graph, transfer, threads)
        wanted |= needed_by_config(graph, threads)
    if with_work:
        console.say(
            f"sharing the work with {transfer.remote.url}. That includes cached copies of your photos "
            "or other data, their labels, and pictures made from them"
        )
    else:
        lineages = (pair for _, record in whole for pair in record.lineage.items())
        wanted = {fingerprint for fingerprint, meta in lineages if meta.stage in RECORDS}
    unshared = {k.kind for k in graph.kinds if issubclass(k, Stage) and not k.is_shared}

    # Pushing a tag again by its name is the cure for damage, so what the remote has is then read back.
    recheck = bool(names) and any(tag.is_on(transfer.remote) for tag, _ in whole)
    for entry in map(store.entry, sorted(wanted)):
        meta = entry.meta()
        if meta is None and Run(entry).step():
            pushed.unfinished.append(Run(entry))
        elif meta and meta.stage not in unshared:
            with pushed.faults.noted():
                pushed.entries += transfer.send(entry, recheck=recheck)
    for tag, _ in whole:
        with pushed.faults.noted():
            tag.send(transfer, wanted, recheck=bool(names))
            pushed.tags.append(tag.name)
    return pushed


def _restore(graph: Graph, transfer: Transfer, threads: int) -> None:
    """Put back what is published and has gone from the store, and warn of the runs that cannot be."""
    state, store = State(graph), graph.results.store
    current = {stage: meta for stage in graph.listed if (meta := state.current(stage))}
    lost = [
        stage
        for stage, meta in current.items()
        if stage.is_shared and not store.entry(meta.fingerprint).meta()
    ]
    if lost:
        console.say(f"the store has lost {examples(each.path for each in lost)}; putting that back")
    for stage in lost:
        restore_lineage(stage, state, Worker.of(graph.plan, threads))
    without_runs = [
        stage.path
        for stage, meta in current.items()
        if meta.after and not store.entry(meta.after).meta() and not transfer.has_entry(meta.after)
    ]
    if without_runs:
        console.warn(
            f"the store has lost the training runs of {examples(without_runs)}, so those cannot be sent, and "
            "another work folder would train again. A tag hands over the exports without them."
        )
