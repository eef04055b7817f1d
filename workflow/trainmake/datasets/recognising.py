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
_COCO = re.compile(r'"(?:category_id|categories)"\s*:')
_SAMPLE = 20
_END_BYTES = 1 << 16


def kind_of(root: Path) -> str:
    """Return the kind with boxes whose annotations the folder has, or else `images`."""
    names = {name for name, size, *_ in listing.scan(root).files if size > 0}
    sources = layout.sources(Coco(kind="coco"), root, names.__contains__)
    if sources[0].file in names and _COCO.search(_ends(root / sources[0].file)):
        return "coco"
    photos, counts = set(map(stem, photos_among(names))), {"images": 0.0}
    for kind, (suffix, sign) in _SIGNS.items():
        files = sorted(name for name in names if splitext(name)[1].lower() == suffix)
        files = [name for name in files if stem(name) in photos or suffix != ".txt"]
        sample = [files[place] for place in spread(len(files), _SAMPLE)]
        if sample:
            found = sum(bool(sign.search(_ends(root / name))) for name in sample)
            counts[kind] = len(files) * (2 * found > len(sample))
    return max(counts, key=counts.__getitem__)


def _ends(path: Path) -> str:
    """Return the start and the end of a text file, which may be large."""
    with path.open("rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(path.stat().st_size - _END_BYTES, len(start)))
        return as_text(start + file.read())
