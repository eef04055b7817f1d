"""`trainmake gc`: free the store entries that no current target needs."""

import time
from argparse import Namespace

from trainmake import console
from trainmake.artifact import locks, store
from trainmake.artifact.meta import Meta
from trainmake.artifact.resolve import Resolver
from trainmake.artifact.store import Entry
from trainmake.cli.options import graph_of
from trainmake.cli.tables import print_table
from trainmake.config.models import SPLITS
from trainmake.errors import UserError
from trainmake.export.formats.registry import FORMATS
from trainmake.pipeline import lineage
from trainmake.pipeline.graph import Graph
from trainmake.pipeline.plan import SCRATCH
from trainmake.train import run as training

_OLD_PLAN_SECONDS = 7 * 86400


def needed(graph: Graph) -> set[str]:
    """What the config calls for, and the lineage of what is published for it now."""
    ends = list(graph.stages())
    for name, model in graph.config.models.items():
        ends += [graph.export(name, kind) for kind in FORMATS]
        ends += [graph.tensor(name, split) for split in SPLITS if model.dataset(graph.config)]
    resolvers, keep = (Resolver(published=False), Resolver(published=True)), set()
    for stage in {stage for end in ends for stage in end.lineage()}:
        keep |= {record.fingerprint for resolver in resolvers if (record := resolver.record(stage))}
        if Meta.read(stage.meta_path):
            keep |= {node.fingerprint for node in lineage.trace(stage.meta_path).walk()}
        if stage.kind == "source" and training.is_run_id(name := stage.args["need"].name):
            keep |= {
                run.entry.fingerprint
                for run in training.runs()
                if run.entry.fingerprint.startswith(name)
            }
    return keep


def _bytes(entry: Entry) -> int:
    """What removing it frees. A file that is also linked from results/ frees nothing."""
    return sum(
        status.st_size
        for path in entry.folder.rglob("*")
        if path.is_file() and (status := path.stat()).st_nlink == 1
    )


def run(arguments: Namespace) -> None:
    graph = graph_of(arguments)
    if not arguments.yes:
        _list(graph, arguments.runs)
        print(
            "Nothing was removed. `--yes` removes them, and a trained run only if its id is given."
        )
        return
    with locks.attempt(store.RUN_LOCK) as alone:
        # A job outlives a snakemake that was killed, so its own locks count too.
        if not alone or any(
            locks.is_held(path) for path in store.LOCKS.iterdir() if path != store.RUN_LOCK
        ):
            raise UserError(
                "a run or one of its jobs is working in this folder, so nothing was removed. Try again when it has ended."
            )
        sizes = {entry: _bytes(entry) for entry in _list(graph, arguments.runs)}
        removed = [size for entry, size in sizes.items() if entry.remove()]
        for path in (*SCRATCH.glob("plans/*"), *SCRATCH.glob("listings/*")):
            if time.time() - path.stat().st_mtime > _OLD_PLAN_SECONDS:
                path.unlink()
    print(f"Removed {len(removed)} entries and freed {console.size(sum(removed))}.")


def _list(graph: Graph, run_ids: list[str]) -> list[Entry]:
    keep, named = needed(graph), {training.find(run_id).entry for run_id in run_ids}
    if used := [
        entry.fingerprint[: training.ID_LENGTH] for entry in named if entry.fingerprint in keep
    ]:
        raise UserError(
            f"run {used[0]} is needed by the present config or by a published file, so nothing was removed."
        )
    going, rows = [], []
    for entry in store.entries():
        if entry.fingerprint not in keep:
            meta, about = entry.meta(), training.Run(entry).about()
            stays = (entry.folder / "run.json").exists() and entry not in named
            going += [] if stays else [entry]
            what = (
                f"trained run of {about['model']}"
                if about
                else meta.stage
                if meta
                else "unfinished work"
            )
            rows.append(
                [
                    entry.fingerprint[: training.ID_LENGTH],
                    what,
                    console.size(_bytes(entry)),
                    "stays unless named" if stays else "",
                ]
            )
    print_table(["entry", "what", "size", ""], rows)
    print(f"{len(going)} entries ({console.size(sum(map(_bytes, going)))}) are not needed.")
    return going
