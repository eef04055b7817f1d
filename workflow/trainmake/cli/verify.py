"""`trainmake verify`."""

from argparse import Namespace

from trainmake import console
from trainmake.artifact.store import Results
from trainmake.pipeline import lineage

_SHOWN = 20


def run(arguments: Namespace) -> int:
    store = Results().store
    root = lineage.trace(arguments.file, store)
    checked, problems = lineage.verify(root, store, data=not arguments.no_data)
    for problem in problems[:_SHOWN]:
        console.error(problem)
    verdict = f"{len(problems)} problems in the" if problems else "every hash holds for the"
    elsewhere = len({node.fingerprint for node in root.walk() if node.is_elsewhere})
    unchecked = (
        f". {elsewhere} results that it came from are not here, so only their records are checked"
    )
    print(
        f"{arguments.file}: {verdict} {checked} files of its lineage{unchecked * bool(elsewhere)}"
    )
    return int(bool(problems))
