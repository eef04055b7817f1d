"""`trainmake push`: copy finished work and tags to the remote."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact.remote import Remote
from trainmake.artifact.transfer import Transfer
from trainmake.cli.options import graph_of, remote_of
from trainmake.pipeline.pushing import push
from trainmake.train import remote_runs


def run(arguments: Namespace) -> int:
    graph = graph_of(arguments)
    transfer = Transfer(graph.results.store, Remote(remote_of(graph)))
    with_work = arguments.with_work or arguments.unfinished or not arguments.tags
    pushed = push(graph, transfer, arguments.tags, arguments.threads, with_work=with_work)
    for run in pushed.unfinished:
        where = f"{run.about()['model']} at step {run.about()['first_step'] + run.step()}"
        if not arguments.unfinished:
            print(f"{where} is unfinished, and only `--unfinished` sends it.")
        elif remote_runs.send(transfer, run):
            print(f"Sent the checkpoint of {where}.")
    sent = (
        f"Sent {pushed.entries} entries ({console.size(transfer.moved)}) to {transfer.remote.url}."
    )
    print(f"{sent} It has the tags {', '.join(pushed.tags)}." if pushed.tags else sent)
    return int(bool(pushed.faults.count))
