"""`trainmake tag`: keep the present exports under a name."""

from argparse import Namespace
from datetime import UTC, datetime

import yaml

from trainmake.artifact import tags
from trainmake.artifact.store import Results
from trainmake.cli.options import graph_of
from trainmake.cli.tables import print_table
from trainmake.errors import UserError
from trainmake.overview.release import present_exports
from trainmake.pipeline import lineage
from trainmake.pipeline.graph import State


def run(arguments: Namespace) -> None:
    if arguments.name is None:
        _list(Results())
        return
    tag = tags.Tag(Results(), arguments.name)
    if arguments.remove:
        tag.remove()
        print(f"Removed the tag {tag.name}. `trainmake gc` can now free what only it needed.")
        return
    state, exports, records = State(graph := graph_of(arguments)), {}, {}
    for stage in present_exports(state):
        root, *ancestors = lineage.trace(stage.path, state.store).walk()
        for node in ancestors:
            if node.meta and state.store.entry(node.fingerprint).meta():
                records[node.fingerprint] = node.meta
            elif not node.is_run:
                raise UserError(
                    f"{stage.path} comes from {node.label}, which is no longer in the store. Build it again first."
                )
        assert root.meta is not None
        exports[stage.path] = root.meta
    if not exports:
        raise UserError("there is no export to tag. Run snakemake first.")
    config = graph.config.model_dump(mode="json", exclude={"remote"})
    made = datetime.now(UTC).isoformat(timespec="seconds")
    tag.make(made, exports, yaml.safe_dump(config, sort_keys=False).encode(), records)
    print(f"Kept {', '.join(path.name for path in exports)} in {tag.folder}.")


def _list(results: Results) -> None:
    records = {tag.name: tag.record() for tag in tags.listed(results)}
    rows = [[name, each.made[:10], ", ".join(each.exports)] for name, each in records.items()]
    print_table(["tag", "made", "exports"], sorted(rows, key=lambda row: records[row[0]].made))
    if not rows:
        print("There are no tags. `trainmake tag NAME` makes one.")
