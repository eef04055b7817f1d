"""The store entries that a work folder still needs."""

from collections.abc import Mapping

from trainmake.artifact import tags
from trainmake.artifact.meta import Meta
from trainmake.artifact.store import Store
from trainmake.errors import UserError
from trainmake.pipeline import lineage
from trainmake.pipeline.fingerprints import Resolver
from trainmake.pipeline.graph import Graph, State
from trainmake.pipeline.learning import WEIGHT_KEYS, makers
from trainmake.pipeline.stage import FileStage
from trainmake.pipeline.worker import Worker


def with_starts(records: Mapping[str, Meta], store: Store) -> set[str]:
    """Return those fingerprints, and those of the runs and models whose weights they started from."""
    starts = {
        read.fingerprint
        for meta in records.values()
        for key, read in meta.inputs.items()
        if key in WEIGHT_KEYS
    }
    sources = (records.get(each) or store.entry(each).meta() for each in starts)
    made = (entry for source in filter(None, sources) for entry in makers(source, store))
    return {*records, *(entry.fingerprint for entry in made)}


def needed_fingerprints(graph: Graph, threads: int, *, all_published: bool = False) -> set[str]:
    """Return the fingerprints that the config, any tag or a published cache needs."""
    tagged = with_starts(tags.lineages(graph.results), graph.results.store)
    # Unlike any other result, a published cache has its rows only in the store.
    published = filter(None, (Meta.read(path) for path, _ in graph.published()))
    packed = {meta.fingerprint for meta in published if meta.is_packed}
    return tagged | packed | needed_by_config(graph, threads, all_published=all_published)


def _identify(stage: FileStage, worker: Worker) -> bool:
    """Examine a stage's files if they have changed. Return False if that cannot be done."""
    if stage.known(worker.store) is None and stage.is_at_hand(worker.store):
        try:
            stage.identify(worker)
        except (UserError, OSError):  # the data has a fault, or the disk is full
            return False
    return stage.known(worker.store) is not None or not stage.missing_input()


def needed_by_config(graph: Graph, threads: int, *, all_published: bool = False) -> set[str]:
    """Return the fingerprints that the config needs, and the lineage of its published results.

    `all_published` keeps the lineage of everything in results/, whichever config it was made for.
    """
    store = graph.results.store
    stages = {stage for end in (*graph.listed, *graph.optional()) for stage in end.lineage()}
    # After a rename or a touch, only hashing tells which entries the config now leads to.
    reading = [stage for stage in graph.listed if isinstance(stage, FileStage)]
    readable = [
        _identify(stage, Worker.of(graph.plan, threads, publishes=False)) for stage in reading
    ]
    published = {stage.output for stage in stages if stage.published()}
    # Files that cannot be examined may have been renamed too, and any result may then be theirs.
    if all_published or not all(readable):
        published |= {path for path, _ in graph.published()}
    state, as_published = State(graph), Resolver(store)
    wanted = [find(stage) for stage in stages for find in (state.wanted, as_published.wanted)]
    return {
        *(meta.fingerprint for meta in wanted if meta),
        *(node.fingerprint for path in published for node in lineage.trace(path, store).walk()),
        *(entry.fingerprint for stage in stages for entry in stage.also_kept(store)),
    }
