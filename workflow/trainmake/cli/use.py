"""`trainmake use`: what `make IMAGES=DIR` runs."""

from argparse import Namespace

import yaml

from trainmake.artifact import files
from trainmake.config import load
from trainmake.data import listing


def run(arguments: Namespace) -> None:
    listing.require(arguments.images, "IMAGES")
    local = load.read_yaml(load.LOCAL) if load.LOCAL.exists() else {}
    changed = load.merge(
        local, {"datasets": {"photos": {"kind": "images", "path": arguments.images}}}
    )
    if changed != local:
        files.write(
            load.LOCAL, yaml.safe_dump(changed, sort_keys=False, allow_unicode=True).encode()
        )
    print(f"{load.LOCAL}: the `photos` dataset is {arguments.images}")
