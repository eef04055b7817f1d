"""`trainmake gc`: free the store entries that no current target needs, and the packs that only they name."""

import contextlib
import time
from argparse import Namespace
from collections.abc import Collection

from trainmake import console
from trainmake.artifact.store import Entry, Store
from trainmake.cli.options import graph_of
from trainmake.cli.tables import print_table
from trainmake.errors import UserError
from trainmake.jobs import KINDS
from trainmake.pipeline import workfolders
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import SCRATCH, Plan
from trainmake.pipeline.retention import needed_fingerprints
from trainmake.pipeline.stage import FileStage
from trainmake.train import run as training

_OLD_PLAN_SECONDS = 7 * 86400
_MUCH_BYTES = 500_000_000


def run(arguments: Namespace) -> None:
    graph = graph_of(arguments)
    store = graph.results.store
    if not arguments.yes:
        _list(store, _kept(graph, arguments.threads), arguments.runs)
        print(
            "Nothing was removed. `--yes` removes them, and a trained run only if its id is given."
        )
        return
    with store.claim() as alone:
        if not alone or store.has_working_job():
            raise UserError(
                "a run or one of its jobs is working in this folder, so nothing was removed. Try again when it has ended."
            )
        going = _list(store, _kept(graph, arguments.threads), arguments.runs)
        sizes = {entry: _bytes(entry) for entry in going}
        removed = [size for entry, size in sizes.items() if entry.remove()]
        store.packs.remove(packs := _spare_packs(store, ()))
        for path in (*SCRATCH.glob("plans/*"), *SCRATCH.glob("listings/*")):
            if time.time() - path.stat().st_mtime > _OLD_PLAN_SECONDS:
                path.unlink()
    freed = console.size(sum(removed) + sum(packs.values()))
    print(f"Removed {len(removed)} entries and freed {freed}.")


def advice(graph: Graph, threads: int) -> str | None:
    """Return a hint for `status` if `gc` could free much space."""
    store = graph.results.store
    if any(isinstance(each, FileStage) and not each.known(store) for each in graph.listed):
        return None  # telling what is needed would mean indexing the changed files
    with contextlib.suppress(UserError, OSError):  # a job may be changing the store
        sizes = {entry: _bytes(entry) for entry in store.entries() if not _is_run(entry)}
        if sum(sizes.values()) + sum(_spare_packs(store, sizes).values()) >= _MUCH_BYTES:
            kept = _kept(graph, threads, quietly=True)
            going = {entry: size for entry, size in sizes.items() if entry.fingerprint not in kept}
            spare = sum(going.values()) + sum(_spare_packs(store, going).values())
            if spare >= _MUCH_BYTES:
                return f"`trainmake gc --yes` would free {console.size(spare)}."
    return None


def _is_run(entry: Entry) -> bool:
    return (entry.folder / "run.json").exists()


def _kept(graph: Graph, threads: int, *, quietly: bool = False) -> set[str]:
    """Return the fingerprints needed by this work folder, and by any other that shares its store."""
    kept = needed_fingerprints(graph, threads)
    for folder in workfolders.other_folders(graph.results.store):
        if not quietly:
            print(console.printable(f"{folder} shares this store, and what it needs is kept."))
        try:
            with contextlib.chdir(folder):
                # That folder may use an unknown --configfile or --config, so keep all it published.
                kept |= needed_fingerprints(Graph(Plan.here(), KINDS), threads, all_published=True)
        except UserError as fault:
            raise UserError(
                f"what {folder} needs cannot be told, so nothing was removed: {fault}"
            ) from None
    return kept


def _bytes(entry: Entry) -> int:
    """Return the bytes that removing the entry frees. Files hard-linked from results/ do not count."""
    files = (path.stat() for path in entry.folder.rglob("*") if path.is_file())
    return sum(status.st_size for status in files if status.st_nlink == 1)


def _spare_packs(store: Store, going: Collection[Entry]) -> dict[str, int]:
    """Return the size of each pack that nothing names once the entries `going` are gone."""
    named = {name for entry in store.entries() if entry not in going for name in entry.packs()}
    spare = (name for name in store.packs.listed() if name not in named)
    return {name: (store.packs.root / name).stat().st_size for name in spare}


def _list(store: Store, kept: set[str], run_ids: list[str]) -> list[Entry]:
    """Print the entries that are not needed, and return those that may be removed."""
    named = [training.find(store, run_id) for run_id in run_ids]
    if used := [run.id for run in named if run.entry.fingerprint in kept]:
        raise UserError(
            f"run {used[0]} is needed by the present config, a published file or a tag, so nothing was removed."
        )
    going, rows = [], []
    for entry in (entry for entry in store.entries() if entry.fingerprint not in kept):
        run = training.Run(entry)
        stays = _is_run(entry) and run not in named
        going += [] if stays else [entry]
        what = meta.stage if (meta := entry.meta()) else "unfinished work"
        if about := run.about():
            what = f"trained run of {about['model']}"
        rows.append([run.id, what, console.size(_bytes(entry)), "stays unless named" * stays])
    if packs := _spare_packs(store, going):
        rows.append(["", f"{len(packs)} packs", console.size(sum(packs.values())), ""])
    print_table(["entry", "what", "size", ""], rows)
    size = sum(map(_bytes, going)) + sum(packs.values())
    print(f"{len(going)} entries ({console.size(size)}) are not needed.")
    return going
