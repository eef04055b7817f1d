"""`trainmake pull`: copy from the remote what the config calls for, and its tags."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.meta import Meta
from trainmake.artifact.remote import Faults, Unsound
from trainmake.cli.options import graph_of, remote_of
from trainmake.errors import UserError, examples
from trainmake.pipeline.fetcher import Fetcher
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.stage import FileStage, Stage
from trainmake.pipeline.worker import Worker
from trainmake.train.run import LEARNT


def run(arguments: Namespace) -> int:
    graph = graph_of(arguments)
    fetcher = Fetcher(graph.results.store, remote_of(graph), required=True)
    transfer = fetcher.transfer
    assert transfer is not None
    chosen, faults = [tags.Tag(graph.results, name) for name in arguments.tags], Faults()
    if transfer.remote.is_empty():
        raise UserError(f"nothing has been pushed to {transfer.remote.url}. Is that its name?")
    if not chosen:
        _for_the_config(graph, fetcher, arguments.threads)
    for tag in chosen or tags.offered(graph.results, transfer.remote):
        with faults.noted(f"the tag {tag.name} is not whole here: "):
            try:
                _lineage(tag, tag.fetch(transfer), fetcher)
            except Unsound as fault:
                raise UserError(
                    f"{fault}. `trainmake push {tag.name}` where it was made."
                ) from None
            print(f"The tag {tag.name} is in {tag.folder}.")
    print(f"Fetched {console.size(transfer.moved)}. `snakemake` publishes it, and builds the rest.")
    return int(bool(fetcher.faults or faults.count))


def _essential(then: Meta) -> list[str]:
    """Return the files that any build of an entry has. Its pictures and lists may vary with the machine."""
    return [name for name in then.files if not name.endswith(".png") and name != LEARNT]


def _lineage(tag: tags.Tag, record: tags.Record, fetcher: Fetcher) -> None:
    missing, different = [], []
    for fingerprint, then in record.lineage.items():
        with (entry := tag.results.store.entry(fingerprint)).lock(
            title := f"{tag.name}: {then.stage}"
        ):
            if (
                meta := entry.intact_or_reopened() or fetcher.entry(entry, title, _essential(then))
            ) is None:
                missing.append(then.stage)
            elif meta.files != then.files:
                different.append(then.stage)
    if different:
        console.warn(
            f"the tag {tag.name} came from a {examples(different)} that was also built elsewhere, to "
            "other bytes. Its exports are whole, and `verify` will name the files that differ."
        )
    if missing:
        raise UserError(
            f"the remote lacks its {examples(missing)}. `trainmake push {tag.name}` where it was made."
        )


def _for_the_config(graph: Graph, fetcher: Fetcher, threads: int) -> None:
    """Fetch the config's stages in order, since each fingerprint depends on the inputs' records."""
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
            fetcher.adopt_precision(stage.first_phase, resolver)
        if wanted := resolver().wanted(stage):
            with (entry := store.entry(wanted.fingerprint)).lock(stage.target):
                if not entry.meta():
                    stage.fetch(fetcher, entry)
            if meta := entry.meta():
                finished[stage] = meta
