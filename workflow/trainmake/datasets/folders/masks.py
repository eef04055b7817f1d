"""Detecting segmentation masks among the photos, so that they are not read as photos."""

import re
from collections import defaultdict
from collections.abc import Sequence
from posixpath import splitext

import numpy as np

from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.names import MASK_WORDS
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Undecodable
from trainmake.drawing import sheets

_ENDING = re.compile(rf"[_. -]({MASK_WORDS})(?:[_ -]?\d+)?$")
_FOLDER = re.compile(rf"(?<![^/])(?:[^/]*[_ -])?({MASK_WORDS})(?=/)")
_PHOTO_FOLDER = re.compile(r"(?<![^/])(?:[^/]*[_ -])?(?:images?|imgs?|photos?|jpegimages)/")
_SAMPLE = 5
_LEVELS = 8


def masks_among(names: Sequence[str], files: DatasetFiles) -> set[str]:
    """Return the files that are named like a photo's mask and that also have few colours.

    The name is not enough, since `anna_mask.jpg` beside `anna.jpg` may be Anna in a mask.
    """
    stems = {name: splitext(name)[0].lower() for name in names}
    photos = {_PHOTO_FOLDER.sub("", s) for s in stems.values() if not _FOLDER.search(s)}
    by_word = defaultdict(list)
    for name, stem in stems.items():
        if (word := _ENDING.search(stem) or _FOLDER.search(stem)) and name in files.present:
            photo = _FOLDER.sub("", _ENDING.sub("", stem)).replace("//", "/").lstrip("/")
            if _PHOTO_FOLDER.sub("", photo) in photos:
                by_word[word[1]].append(name)
    masks = set()
    for alike in by_word.values():
        sample = [alike[place] for place in sheets.spread(len(alike), _SAMPLE)]
        if 2 * sum(_has_few_colours(files.read(name)) for name in sample) > len(sample):
            masks.update(alike)
    return masks


def _has_few_colours(data: bytes) -> bool:
    try:
        pixels = imagefile.read(data).pixels
    except Undecodable:
        return False
    stride = max(len(pixels) // 128, 1)
    counts = np.unique(pixels[::stride, ::stride].reshape(-1, 3), axis=0, return_counts=True)[1]
    return bool(np.sort(counts)[-_LEVELS:].sum() > 0.85 * counts.sum())
