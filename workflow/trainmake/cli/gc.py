"""`trainmake gc`: list, and free, what no current target needs."""

from argparse import Namespace

from trainmake import console
from trainmake.cli.options import graph_of
from trainmake.cli.tables import print_table
from trainmake.errors import UserError
from trainmake.pipeline import workfolders
from trainmake.pipeline.garbage import Garbage
from trainmake.pipeline.graph import Graph
from trainmake.train.run import Run


def run(arguments: Namespace) -> None:
    graph = graph_of(arguments, needs_upgraded=True)
    store = graph.results.store
    if not arguments.yes:
        _find_and_list(graph, arguments)
        print(
            "Nothing was removed. `--yes` removes them, and a trained run only if its id is given."
        )
        return
    with store.claim() as alone:
        if not alone or store.has_working_job():
            place = store.claimant() if not alone else "this store"
            raise UserError(
                f"a run or one of its jobs is working in {place}, so nothing was removed. Try again when it has ended."
            )
        count, freed = _find_and_list(graph, arguments).remove()
    print(f"Removed {count} entries and freed {console.size(freed)}.")


def _find_and_list(graph: Graph, arguments: Namespace) -> Garbage:
    for folder in workfolders.other_folders(graph.results.store):
        print(console.printable(f"{folder} shares this store, and what it needs is kept."))
    garbage = Garbage.find(graph, arguments.threads, arguments.runs)
    rows = []
    for entry, size in (garbage.entries | garbage.spared_runs).items():
        run, meta = Run(entry), entry.meta()
        what = meta.stage if meta else "unfinished work"
        about = run.about()
        if about:
            what = f"trained run of {about['model']}"
        note = "stays unless named" if entry in garbage.spared_runs else ""
        rows.append([run.id, what, console.size(size), note])
    packs = garbage.packs
    if packs:
        rows.append(["", f"{len(packs)} packs", console.size(sum(packs.values())), ""])
    print_table(["entry", "what", "size", ""], rows)
    print(f"{len(garbage.entries)} entries ({console.size(garbage.bytes)}) are not needed.")
    return garbage
