"""`trainmake tag`: keep the present exports under a name."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact import tags
from trainmake.artifact.store import Results
from trainmake.cli.options import graph_of
from trainmake.cli.tables import print_table
from trainmake.overview import tagging
from trainmake.pipeline.graph import State
from trainmake.pipeline.worker import Worker


def run(arguments: Namespace) -> None:
    if arguments.name is None:
        _list(Results())
        return
    tag = tags.Tag(Results(), arguments.name)
    if arguments.remove:
        tag.remove()
        print(f"Removed the tag {tag.name}. `trainmake gc` can now free what only it needed.")
        return
    graph = graph_of(arguments)
    record = tagging.make(tag, State(graph), Worker.of(graph.plan, arguments.threads))
    for note in record.notes:
        console.warn(f"the tag {tag.name}: {note}")
    print(f"Kept {', '.join(record.exports)} in {tag.folder}.")


def _list(results: Results) -> None:
    records = {}
    every = tags.listed(results)
    for tag in every:
        try:
            records[tag.name] = tag.record()
        except tags.Damaged as fault:
            console.warn(str(fault))
    rows = [
        [name, each.made[:10], ", ".join(each.exports), "; ".join(each.notes)]
        for name, each in sorted(records.items(), key=lambda pair: pair[1].made)
    ]
    print_table(["tag", "made", "exports", ""], rows)
    if not every:
        print("There are no tags. `trainmake tag NAME` makes one.")
