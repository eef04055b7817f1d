"""Which mask file belongs to which photo."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from posixpath import basename, dirname, splitext

from trainmake.datasets.names import MASK_WORDS, folded

_ROLE = re.compile(rf"{MASK_WORDS}|(jpeg)?images?|imgs?|photos?")
"""The words that say only whether a file is a photo or a mask."""


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[_. /-]+", folded(text)) if not _ROLE.fullmatch(word)]


def _keys(names: Sequence[str]) -> list[dict[str, object]]:
    """Return ever looser keys: each file's stem, its words but for a role, and those without a common ending."""
    stems = {name: folded(splitext(basename(name))[0]) for name in names}
    words = {name: _words(stem) for name, stem in stems.items()}
    from_the_end = zip(*(each[:0:-1] for each in words.values()), strict=False)
    ending = list(itertools.takewhile(lambda last: len(set(last)) == 1, from_the_end))
    return [
        dict(stems),
        {name: tuple(each) for name, each in words.items()},
        {name: tuple(each[: len(each) - len(ending)]) for name, each in words.items()},
    ]


def _distance(photo: str, mask: str) -> int:
    ours, theirs = (Counter(_words(dirname(name))) for name in (photo, mask))
    return (ours - theirs).total() + (theirs - ours).total()


def candidates(photos: Sequence[str], masks: Sequence[str]) -> dict[str, list[str]]:
    """Return the photos that each mask fits best: by its name first, and then by its folders."""
    found: dict[str, list[str]] = {}
    for of_photos, of_masks in zip(_keys(photos), _keys(masks), strict=True):
        by_key, by_folder = defaultdict(list), defaultdict(list)
        for photo, key in of_photos.items():
            by_key[key].append(photo)
            by_folder[key, *_words(dirname(photo))].append(photo)
        for mask, key in of_masks.items():
            namesakes = by_folder.get((key, *_words(dirname(mask)))) or by_key.get(key)
            if namesakes and mask not in found:
                least = min(_distance(photo, mask) for photo in namesakes)
                found[mask] = [photo for photo in namesakes if _distance(photo, mask) == least]
    return found


def nearest_masks(photo: str, masks: Sequence[str]) -> list[str]:
    """Of the masks that fit a photo, return those from the folders most like its own."""
    least = min(_distance(photo, mask) for mask in masks)
    return [mask for mask in masks if _distance(photo, mask) == least]


def named_as_masks(names: Sequence[str]) -> set[str]:
    """In a folder that has both kinds, return the files with a mask's word, or a lossless namesake of a JPEG."""
    jpegs = {splitext(name)[0] for name in names if name.lower().endswith((".jpg", ".jpeg"))}
    worded = {
        name
        for name in names
        if any(re.fullmatch(MASK_WORDS, word) for word in re.split(r"[_. /-]+", folded(name)))
    }
    twins = {
        n for n in names if splitext(n)[0] in jpegs and not n.lower().endswith((".jpg", ".jpeg"))
    }
    return twins | (worded if len(worded) < len(names) else set())
