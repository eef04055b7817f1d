"""Which mask file belongs to which photo."""

import itertools
import re
from collections.abc import Sequence
from posixpath import basename, dirname, splitext

from trainmake.datasets.homes import Home, PhotoFinder
from trainmake.datasets.lookalikes import MASK_ENDING
from trainmake.datasets.names import MASK_WORDS, folded
from trainmake.datasets.split_names import split_of_folder

_MASK = re.compile(f"{MASK_WORDS}|annots?|segmentationclass")
_PHOTO = re.compile("(jpeg)?images?|imgs?|photos?")
_BREAK = re.compile(r"[_. /-]+|(?<=\w)(?=annot\b)")
Words = tuple[str, ...]


def _all_words(text: str) -> list[str]:
    return [word for word in _BREAK.split(folded(text)) if word]


def _words(text: str) -> Words:
    """Leave out the words that say only whether a file is a photo or a mask."""
    return tuple(w for w in _all_words(text) if not (_MASK.fullmatch(w) or _PHOTO.fullmatch(w)))


def has_mask_word(name: str) -> bool:
    return any(map(_MASK.fullmatch, _all_words(name)))


def _keys(names: Sequence[str]) -> list[dict[str, Words]]:
    """Return ever looser keys: each file's stem, its words but for a role, those without a common ending, and its stem up to `_mask_2`."""
    stems = {name: folded(splitext(basename(name))[0]) for name in names}
    words = {name: _words(stem) for name, stem in stems.items()}
    from_the_end = map(set, zip(*(each[:0:-1] for each in words.values()), strict=False))
    ending = list(
        itertools.takewhile(lambda w: len(w) == 1 and not min(w).isdecimal(), from_the_end)
    )
    return [
        {name: (stem,) for name, stem in stems.items()},
        words,
        {name: each[: len(each) - len(ending)] for name, each in words.items()},
        {name: (MASK_ENDING.sub("", stem),) for name, stem in stems.items()},
    ]


def _homes(names: Sequence[str], others: Sequence[str]) -> dict[str, Home]:
    """Return each file's home, without any word that all these files' folders have and none of the others'."""
    folders = set(map(dirname, names))
    theirs = {word for folder in set(map(dirname, others)) for word in _words(folder)}
    own = set.intersection(*(set(_words(folder)) for folder in folders)) - theirs
    homes = {}
    for folder in folders:
        parts = [[word for word in _words(part) if word not in own] for part in folder.split("/")]
        split = split_of_folder("/".join(map("_".join, parts)))
        homes[folder] = Home(tuple(itertools.chain(*parts)), split)
    return {name: homes[dirname(name)] for name in names}


def photos_of(masks: Sequence[str], photos: Sequence[str]) -> dict[str, list[str]]:
    """Return the photos that each mask fits best: by its name first, and then by its folders."""
    homes = _homes(photos, masks) | _homes(masks, photos)
    paired: dict[str, list[str]] = {}
    for of_photos, of_masks in zip(_keys(photos), _keys(masks), strict=True):
        finder = PhotoFinder(of_photos, homes)
        for mask, key in of_masks.items():
            if mask not in paired and (found := finder.nearest(key, homes[mask])):
                paired[mask] = found
    return paired
