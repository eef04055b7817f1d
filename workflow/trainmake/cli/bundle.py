"""`trainmake bundle`."""

import shlex
from argparse import Namespace

from trainmake import console
from trainmake.bundle import folder
from trainmake.export.loading import load


def run(arguments: Namespace) -> None:
    names = folder.write(load(arguments.file, arguments.threads), arguments.folder)
    print(console.printable(f"{arguments.folder} has {', '.join(names)}."))
    if "index.html" in names:
        place = console.printable(shlex.quote(str(arguments.folder)))
        print(
            f"To see its page: cd {place} && npm install && python -m http.server --bind 127.0.0.1"
        )
