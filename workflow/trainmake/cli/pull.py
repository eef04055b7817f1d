"""`trainmake pull`: copy from the remote what the config calls for, and its tags."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.remote import Faults
from trainmake.cli.options import graph_of, remote_of
from trainmake.errors import UserError
from trainmake.pipeline.fetcher import Fetcher
from trainmake.pipeline.pulling import pull_for_config, pull_tag


def run(arguments: Namespace) -> int:
    graph = graph_of(arguments)
    fetcher = Fetcher(graph.results.store, remote_of(graph), required=True)
    transfer = fetcher.transfer
    assert transfer is not None
    chosen, faults = [tags.Tag(graph.results, name) for name in arguments.tags], Faults()
    if transfer.remote.is_empty():
        raise UserError(f"nothing has been pushed to {transfer.remote.url}. Is that its name?")
    if not chosen:
        pull_for_config(graph, fetcher, arguments.threads)
    for tag in chosen or tags.offered(graph.results, transfer.remote):
        with faults.noted(f"the tag {tag.name} is not whole here: "):
            pull_tag(tag, fetcher)
            print(f"The tag {tag.name} is in {tag.folder}.")
    print(f"Fetched {console.size(transfer.moved)}. `snakemake` publishes it, and builds the rest.")
    return int(bool(fetcher.faults or faults.count))
