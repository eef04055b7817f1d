"""`trainmake use`: what `make IMAGES=DIR` runs."""

from argparse import Namespace

from trainmake.artifact import files
from trainmake.config import layers
from trainmake.config.reading import dump_yaml, read_yaml
from trainmake.userfiles import listing


def run(arguments: Namespace) -> None:
    listing.require(arguments.images, "IMAGES")
    local = read_yaml(layers.LOCAL) if layers.LOCAL.exists() else {}
    changed = layers.merge(
        local, {"datasets": {"photos": {"kind": "images", "path": arguments.images}}}
    )
    if changed != local:
        files.write(layers.LOCAL, dump_yaml(changed))
    print(f"{layers.LOCAL}: the `photos` dataset is {arguments.images}")
