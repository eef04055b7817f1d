"""`trainmake evaluate`: score exports in their real runtimes on the same labelled files."""

from argparse import Namespace

from trainmake import console, runnable
from trainmake.artifact.store import Results
from trainmake.cli.options import graph_if_any
from trainmake.cli.reply import Reply
from trainmake.cli.tables import print_records
from trainmake.evaluation.data import choose_photos, find_index
from trainmake.evaluation.scoring import evaluate, require_photo_tasks
from trainmake.pipeline.learning import Learning


def run(arguments: Namespace) -> Reply:
    graph = graph_if_any(arguments)
    exports = [runnable.named(path, lambda: graph, arguments.threads) for path in arguments.files]
    tasks = require_photo_tasks(exports)
    learnt = Learning(Results().store).of_exports(e for e in exports if "fingerprint" in e.about)
    index = find_index(arguments.data, graph, tasks, arguments.threads)
    data, heading = choose_photos(index, arguments.split, tasks[0], learnt)
    print(console.printable(heading), end="\n\n")

    found = [evaluate(exported, task, data) for exported, task in zip(exports, tasks, strict=True)]
    print_records([each.row() for each in found])
    print("The ranges are 95% intervals.")
    splits = sorted({item["split"] for item in data.items})
    return Reply(
        {"data": str(data.root), "splits": splits, "files": [each.facts for each in found]}
    )
