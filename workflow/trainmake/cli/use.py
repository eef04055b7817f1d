"""`trainmake use`: what `make IMAGES=DIR` runs."""

from argparse import Namespace

from trainmake.artifact import files
from trainmake.config import layers
from trainmake.config.reading import dump_yaml, read_yaml
from trainmake.datasets.recognising import kind_of
from trainmake.userfiles import listing


def run(arguments: Namespace) -> None:
    root = listing.require(arguments.images, "IMAGES")
    kind = arguments.kind or kind_of(root)
    local = read_yaml(layers.LOCAL) if layers.LOCAL.exists() else {}
    changed = layers.merge(
        local, {"datasets": {"photos": {"kind": kind, "path": arguments.images}}}
    )
    if changed != local:
        files.write(layers.LOCAL, dump_yaml(changed))
    print(
        f"{layers.LOCAL}: the `photos` dataset is {arguments.images}"
        + f", of the kind {kind}" * (kind != "images")
    )
