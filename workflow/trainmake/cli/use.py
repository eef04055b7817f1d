"""`trainmake use`: what `make IMAGES=DIR` runs."""

from argparse import Namespace
from typing import Any

from trainmake.artifact import files
from trainmake.config import layers
from trainmake.config.reading import dump_yaml, read_yaml
from trainmake.datasets.recognising import kind_of
from trainmake.userfiles import listing

_FIRST_EDITION_WITH_BOXES = 3


def run(arguments: Namespace) -> None:
    root = listing.require(arguments.images, "IMAGES")
    found = kind = arguments.kind or kind_of(root)
    config = layers.read_layers({}) if layers.MAIN.exists() else {}
    if not arguments.kind and not _reads_boxes(config):
        kind = "images"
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
    if kind != found:
        print(f"It has {found} annotations. To read their boxes, add `--kind {found}`.")


def _reads_boxes(config: dict[str, Any]) -> bool:
    """Under an earlier edition, the command has always given a plain folder of photos, and still does."""
    edition = config.get("edition")
    return isinstance(edition, int) and edition >= _FIRST_EDITION_WITH_BOXES
