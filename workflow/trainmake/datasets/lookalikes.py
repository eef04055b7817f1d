"""Telling masks from the photos that they lie among, so that they are not read as photos."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from posixpath import splitext

import numpy as np

from trainmake.datasets.files import DatasetFiles
from trainmake.datasets.names import MASK_WORDS
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Undecodable
from trainmake.drawing import sheets

MASK_ENDING = re.compile(rf"[_. -]({MASK_WORDS})(?:[_ -]?\d+)?$")
_FOLDER = re.compile(rf"(?<![^/])(?:[^/]*[_ -])?({MASK_WORDS})(?=/)")
_PHOTO_FOLDER = re.compile(r"(?<![^/])(?:[^/]*[_ -])?(?:images?|imgs?|photos?|jpegimages)/")
LOSSLESS = (".png", ".bmp", ".gif", ".tif", ".tiff", ".pgm")
_SAMPLE = 5
_LEVELS = 8


def masks_among(names: Sequence[str], files: DatasetFiles, top: str = "") -> set[str]:
    """Return the files that are named like a photo's mask, or like the photo itself, and that also have few colours.

    The name is not enough, since `anna_mask.jpg` beside `anna.jpg` may be Anna in a mask.
    The words of `top`, a folder that holds them all, do not count.
    """
    stems = {name: splitext(name.removeprefix(top))[0].lower() for name in names}
    photos = {_PHOTO_FOLDER.sub("", s) for s in stems.values() if not _FOLDER.search(s)}
    by_word = defaultdict(list)
    for name, stem in stems.items():
        word = MASK_ENDING.search(stem) or _FOLDER.search(stem)
        if word and name in files.present:
            photo = _FOLDER.sub("", MASK_ENDING.sub("", stem)).replace("//", "/").lstrip("/")
            if _PHOTO_FOLDER.sub("", photo) in photos:
                by_word[word[1]].append(name)

    masks = {name for alike in by_word.values() if are_flat(alike, files.read) for name in alike}
    for pairs in namesakes(name for name in names if name in files.present):
        # A JPEG's flat copy in another format is a second photo, if the JPEG is flat too.
        if are_flat(list(pairs), files.peek) and not are_flat(list(pairs.values()), files.peek):
            masks.update(pairs)
    return masks


def are_flat(alike: Sequence[str], read: Callable[[str], bytes]) -> bool:
    sample = [alike[place] for place in sheets.spread(len(alike), _SAMPLE)]
    return 2 * sum(_has_few_colours(read(name)) for name in sample) > len(sample)


def namesakes(names: Iterable[str]) -> Iterable[dict[str, str]]:
    """For each pair of extensions, map each lossless file to the photo that has the same path but for that."""
    by_stem, names = defaultdict(list), list(names)
    for name in names if any(name.lower().endswith(LOSSLESS) for name in names) else ():
        by_stem[splitext(name)[0]].append(name)
    pairs: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for alike in by_stem.values():
        for mask, photo in itertools.permutations(alike, 2):
            suffix = splitext(mask)[1].lower()
            if suffix in LOSSLESS:
                pairs[suffix, splitext(photo)[1].lower()][mask] = photo
    return pairs.values()


def _has_few_colours(data: bytes) -> bool:
    try:
        pixels = imagefile.read(data).pixels
    except Undecodable:
        return False
    stride = max(len(pixels) // 128, 1)
    counts = np.unique(pixels[::stride, ::stride].reshape(-1, 3), axis=0, return_counts=True)[1]
    return bool(np.sort(counts)[-_LEVELS:].sum() > 0.85 * counts.sum())
