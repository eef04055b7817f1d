"""Finding and freeing the store entries that no current target needs, and the packs that only they name."""

import contextlib
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from trainmake.artifact.store import Entry, Store
from trainmake.errors import UserError
from trainmake.pipeline import workfolders
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import SCRATCH, Plan
from trainmake.pipeline.retention import needed_fingerprints
from trainmake.pipeline.stage import FileStage
from trainmake.train import run as training

_OLD_PLAN_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Garbage:
    store: Store
    entries: dict[Entry, int]
    """The bytes that removing each entry would free."""
    spared_runs: dict[Entry, int]
    """The same for the trained runs that nothing needs, which stay since the user did not name them."""
    packs: dict[str, int]

    @classmethod
    def find(cls, graph: Graph, threads: int, run_ids: Sequence[str] = ()) -> "Garbage":
        store = graph.results.store
        needed = _needed(graph, threads)
        named = [training.find(store, run_id) for run_id in run_ids]
        used = [run.id for run in named if run.entry.fingerprint in needed]
        if used:
            raise UserError(
                f"run {used[0]} is needed by the present config, a published file or a tag, so nothing was removed."
            )
        spared = {run.entry for run in training.runs(store) if run not in named}
        sizes = {each: _bytes(each) for each in store.entries() if each.fingerprint not in needed}
        going = {entry: size for entry, size in sizes.items() if entry not in spared}
        staying = {entry: size for entry, size in sizes.items() if entry in spared}
        return cls(store, going, staying, _unnamed_packs(store, going))

    @property
    def bytes(self) -> int:
        return sum(self.entries.values()) + sum(self.packs.values())

    def remove(self) -> tuple[int, int]:
        """Return how many entries were removed, and the bytes freed. The caller has claimed the store."""
        removed = [size for entry, size in self.entries.items() if entry.remove()]
        packs = _unnamed_packs(self.store, ())
        self.store.packs.remove(packs)
        for path in (*SCRATCH.glob("plans/*"), *SCRATCH.glob("listings/*")):
            if time.time() - path.stat().st_mtime > _OLD_PLAN_SECONDS:
                path.unlink()
        return len(removed), sum(removed) + sum(packs.values())


def freeable_bytes(graph: Graph, threads: int, *, at_least: int) -> int | None:
    """Return what `gc` would free, if that is known without indexing and is at least so much."""
    store = graph.results.store
    if any(isinstance(each, FileStage) and not each.known(store) for each in graph.listed):
        return None
    with contextlib.suppress(UserError, OSError):  # a job may be changing the store
        entries = store.entries()
        if sum(map(_bytes, entries)) + sum(_unnamed_packs(store, entries).values()) >= at_least:
            freeable = Garbage.find(graph, threads).bytes
            return freeable if freeable >= at_least else None
    return None


def _needed(graph: Graph, threads: int) -> set[str]:
    """Return the fingerprints needed by this work folder, and by any other that shares its store."""
    needed = needed_fingerprints(graph, threads)
    for folder in workfolders.other_folders(graph.results.store):
        try:
            with contextlib.chdir(folder):
                # That folder may use an unknown --configfile or --config, so keep all it published.
                theirs = Graph(Plan.here(), graph.kinds)
                needed |= needed_fingerprints(theirs, threads, all_published=True)
        except UserError as fault:
            raise UserError(
                f"what {folder} needs cannot be told, so nothing was removed: {fault}"
            ) from None
    return needed


def _bytes(entry: Entry) -> int:
    """Return the bytes that removing the entry frees. Files hard-linked from elsewhere do not count."""
    files = (path.stat() for path in entry.folder.rglob("*") if path.is_file())
    return sum(status.st_size for status in files if status.st_nlink == 1)


def _unnamed_packs(store: Store, going: Collection[Entry]) -> dict[str, int]:
    """Return the size of each pack that nothing names once the entries `going` are gone."""
    named = {name for entry in store.entries() if entry not in going for name in entry.packs()}
    spare = (name for name in store.packs.listed() if name not in named)
    return {name: (store.packs.root / name).stat().st_size for name in spare}
