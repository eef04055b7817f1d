"""`trainmake use`: what `make IMAGES=DIR` runs."""

from argparse import Namespace

from trainmake.artifact import files
from trainmake.config import editing, layers
from trainmake.config.reading import read_text, read_yaml
from trainmake.datasets.recognising import kind_of
from trainmake.userfiles import listing


def run(arguments: Namespace) -> None:
    root = listing.require(arguments.images, "IMAGES")
    kind = arguments.kind or kind_of(root)
    local = read_yaml(layers.LOCAL) if layers.LOCAL.exists() else {}
    values = {"kind": kind, "path": arguments.images}
    if layers.merge(local, {"datasets": {"photos": values}}) != local:
        text = read_text(layers.LOCAL) if layers.LOCAL.exists() else ""
        text = editing.with_values(text, ("datasets", "photos"), values)
        files.write(layers.LOCAL.resolve(), text.encode())
    print(
        f"{layers.LOCAL}: the `photos` dataset is {arguments.images}"
        + f", of the kind {kind}" * (kind != "images")
    )
