"""`trainmake push`: copy finished work and tags to the remote."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.remote import Faults, Remote
from trainmake.artifact.transfer import Transfer
from trainmake.cli.options import graph_of, remote_of
from trainmake.pipeline.retention import needed_by_config, with_starts
from trainmake.train import remote_runs
from trainmake.train.run import Run


def run(arguments: Namespace) -> int:
    graph = graph_of(arguments)
    store = graph.results.store
    transfer = Transfer(store, Remote(remote_of(graph)))
    chosen = [tags.Tag(graph.results, name) for name in arguments.tags]
    faults, sent, kept = Faults(), 0, []
    whole = []
    for tag in chosen or tags.listed(graph.results):
        with faults.noted():
            whole.append((tag, tag.record()))
    wanted = {each for _, record in whole for each in with_starts(record.lineage, store)}
    if not chosen:
        wanted |= needed_by_config(graph, arguments.threads)
    # Pushing a tag again by its name is the cure for damage, so what the remote has is then read back.
    recheck = bool(chosen) and any(tag.is_on(transfer.remote) for tag, _ in whole)
    entries = list(map(store.entry, sorted(wanted)))
    for entry in entries:
        with faults.noted():
            sent += transfer.send(entry, recheck=recheck)
    for run in (Run(entry) for entry in entries if not entry.meta()):
        if not run.step():
            continue
        where = f"{run.about()['model']} at step {run.about()['first_step'] + run.step()}"
        if not arguments.unfinished:
            print(f"{where} is unfinished, and only `--unfinished` sends it.")
        elif remote_runs.send(transfer, run):
            print(f"Sent the checkpoint of {where}.")
    for tag, _ in whole:
        with faults.noted():
            tag.send(transfer, recheck=bool(chosen))
            kept.append(tag.name)
    with_tags = f" It has the tags {', '.join(kept)}." if kept else ""
    print(
        f"Sent {sent} entries ({console.size(transfer.moved)}) to {transfer.remote.url}.{with_tags}"
    )
    return int(bool(faults.count))
