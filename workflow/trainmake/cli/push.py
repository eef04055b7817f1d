"""`trainmake push`: copy finished work and tags to the remote."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.remote import Faults, Remote
from trainmake.artifact.transfer import Transfer
from trainmake.cli.options import graph_of, remote_of
from trainmake.pipeline.retention import needed_fingerprints
from trainmake.train import remote_runs
from trainmake.train.run import Run


def run(arguments: Namespace) -> int:
    graph = graph_of(arguments)
    store = graph.results.store
    transfer = Transfer(store, Remote(remote_of(graph)))
    chosen = [tags.Tag(graph.results, name) for name in arguments.tags]
    wanted = {each for tag in chosen for each in tag.record().lineage}
    entries = list(
        map(store.entry, sorted(wanted or needed_fingerprints(graph, arguments.threads)))
    )
    faults, sent, kept = Faults(), 0, []
    for entry in entries:
        with faults.noted():
            sent += transfer.send(entry)
    for run in (Run(entry) for entry in entries if not entry.meta()):
        if not run.step():
            continue
        where = f"{run.about()['model']} at step {run.about()['first_step'] + run.step()}"
        if not arguments.unfinished:
            print(f"{where} is unfinished, and only `--unfinished` sends it.")
        elif remote_runs.send(transfer, run):
            print(f"Sent the checkpoint of {where}.")
    for tag in chosen or tags.listed(graph.results):
        with faults.noted():
            tag.send(transfer, again=bool(chosen))
            kept.append(tag.name)
    with_tags = f" It has the tags {', '.join(kept)}." if kept else ""
    print(
        f"Sent {sent} entries ({console.size(transfer.moved)}) to {transfer.remote.url}.{with_tags}"
    )
    return int(bool(faults.count))
