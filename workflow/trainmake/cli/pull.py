"""`trainmake pull`: copy from the remote what the config calls for, and its tags."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.meta import Meta
from trainmake.artifact.remote import Unsound
from trainmake.cli.options import graph_of, remote_of
from trainmake.errors import UserError
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.stage import FileStage, Stage
from trainmake.pipeline.supply import Supply
from trainmake.pipeline.worker import Worker


def run(arguments: Namespace) -> int:
    graph = graph_of(arguments)
    store = graph.results.store
    supply = Supply(store, remote_of(graph), insists=True)
    transfer = supply.transfer
    assert transfer is not None
    chosen = [tags.Tag(graph.results, name) for name in arguments.tags]
    if not chosen:
        _for_the_config(graph, supply, arguments.threads)
    for tag in chosen or tags.offered(graph.results, transfer.remote):
        try:
            record = tag.fetch(transfer)
        except Unsound as fault:
            supply.faults += 1
            console.warn(f"the tag {tag.name} was not fetched: {fault}")
            continue
        for entry in map(store.entry, record.lineage):
            with entry.lock(title := f"{tag.name}: {record.lineage[entry.fingerprint].stage}"):
                if not entry.meta():
                    supply.entry(entry, title)
        print(f"The tag {tag.name} is in {tag.folder}.")
    print(f"Fetched {console.size(transfer.moved)}. `snakemake` publishes it, and builds the rest.")
    return int(bool(supply.faults))


def _for_the_config(graph: Graph, supply: Supply, threads: int) -> None:
    """Each stage's fingerprint follows from its inputs' records, so they are fetched in order."""
    store, finished = graph.results.store, dict[Stage, Meta]()
    worker = Worker.of(graph.plan, threads, publishes=False)

    def resolver(precision: str | None = None) -> Resolver:
        return Resolver(store, finished.get, precision)

    for stage in dict.fromkeys([*graph.listed, *graph.optional()]):
        if isinstance(stage, FileStage):
            try:
                finished[stage] = stage.known(store) or stage.identify(worker)
            except UserError as fault:
                console.warn(f"nothing that needs {stage.path} can be looked for: {fault}")
            continue
        if resolver().wanted(stage) is None:
            supply.adopt_precision(stage.first_phase, resolver)
        if wanted := resolver().wanted(stage):
            with (entry := store.entry(wanted.fingerprint)).lock(stage.target):
                if not entry.meta():
                    stage.fetch(supply, entry)
            if meta := entry.meta():
                finished[stage] = meta
