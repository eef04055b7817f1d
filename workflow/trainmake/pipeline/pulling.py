"""Copying from the remote what the config calls for, and tags with what they came from."""

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.meta import Meta
from trainmake.artifact.remote import Unsound
from trainmake.errors import UserError, examples
from trainmake.pipeline.fetcher import Fetcher
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.pushing import RECORDS
from trainmake.pipeline.stage import FileStage, Stage
from trainmake.pipeline.worker import Worker
from trainmake.train.run import LEARNT


def pull_tag(tag: tags.Tag, fetcher: Fetcher) -> None:
    assert fetcher.transfer is not None
    try:
        _pull_lineage(tag, tag.fetch(fetcher.transfer), fetcher)
    except Unsound as fault:
        raise UserError(f"{fault}. `trainmake push {tag.name}` where it was made.") from None


def _essential(then: Meta) -> list[str]:
    """Return the files that any build of an entry has. Its pictures and lists may vary with the machine."""
    return [name for name in then.files if not name.endswith(".png") and name != LEARNT]


def _pull_lineage(tag: tags.Tag, record: tags.Record, fetcher: Fetcher) -> None:
    missing, different, faults = [], [], fetcher.faults
    for fingerprint, then in record.lineage.items():
        entry, title = tag.results.store.entry(fingerprint), f"{tag.name}: {then.stage}"
        with entry.lock(title):
            meta = entry.intact_or_reopened() or fetcher.entry(entry, title, _essential(then))
        if meta is None:
            # A tag may have been pushed without its work, so only damage to that is a fault.
            missing += [then.stage] if then.stage in RECORDS or fetcher.faults > faults else []
            faults = fetcher.faults
        elif meta.files != then.files:
            different.append(then.stage)
    if different:
        console.warn(
            f"the tag {tag.name} came from a {examples(different)} that was also built elsewhere, to "
            "other bytes. Its exports are whole, and `verify` will name the files that differ."
        )
    if missing:
        flag = "" if set(missing) <= set(RECORDS) else " --with-work"
        raise UserError(
            f"the remote lacks its {examples(missing)}. `trainmake push {tag.name}{flag}` where it was made."
        )


def pull_for_config(graph: Graph, fetcher: Fetcher, threads: int) -> None:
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
        wanted = resolver().wanted(stage)
        if wanted:
            entry = store.entry(wanted.fingerprint)
            with entry.lock(stage.target):
                if not entry.meta():
                    stage.fetch(fetcher, entry)
            meta = entry.meta()
            if meta:
                finished[stage] = meta
