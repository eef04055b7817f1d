"""Telling a folder's dataset kind from its files."""

import re
from pathlib import Path
from posixpath import splitext

from trainmake.datasets.boxes.folder import photos_among, stem
from trainmake.datasets.coco import layout
from trainmake.datasets.coco.settings import Coco
from trainmake.datasets.files import as_text
from trainmake.drawing.sheets import spread
from trainmake.userfiles import listing

_SIGNS = {
    "voc": (".xml", re.compile(r"<annotation[\s>]")),
    "labelme": (".json", re.compile(r'"shapes"\s*:')),
    "yolo": (".txt", re.compile(r"(?m)^\s*\d[\d.e+]*([ \t,;]+-?[\d.][\d.,e+-]*){4}")),
}
"""For each kind with a file for every photo: the file's ending, and a pattern in its text."""
_SAMPLE = 20
_HEAD_BYTES = 1 << 16


def kind_of(root: Path) -> str:
    """Return the kind with boxes whose annotations the folder has, or else `images`."""
    names = {name for name, size, *_ in listing.scan(root).files if size > 0}
    sources = layout.sources(Coco(kind="coco"), root, names.__contains__)
    if sources[0].file in names:
        return "coco"
    photos, counts = set(map(stem, photos_among(names))), {"images": 0.0}
    for kind, (suffix, sign) in _SIGNS.items():
        files = sorted(name for name in names if splitext(name)[1].lower() == suffix)
        files = [name for name in files if stem(name) in photos] or files
        if sample := [files[place] for place in spread(len(files), _SAMPLE)]:
            found = sum(bool(sign.search(_head(root / name))) for name in sample)
            counts[kind] = len(files) * (2 * found > len(sample))
    return max(counts, key=counts.__getitem__)


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return as_text(file.read(_HEAD_BYTES))
