"""Which mask file belongs to which photo."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from posixpath import basename, dirname, splitext

from trainmake.datasets.lookalikes import MASK_ENDING
from trainmake.datasets.names import MASK_WORDS, folded
from trainmake.datasets.splitting import split_named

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


def _homes(names: Sequence[str], others: Sequence[str]) -> dict[str, Words]:
    """Return the words of each file's folders, without any that all these files have and none of the others."""
    ours = {folder: _words(folder) for folder in set(map(dirname, names))}
    theirs = {word for folder in set(map(dirname, others)) for word in _words(folder)}
    own = set.intersection(*map(set, ours.values())) - theirs
    return {name: tuple(w for w in ours[dirname(name)] if w not in own) for name in names}


class Pairing:
    def __init__(self, photos: Sequence[str], masks: Sequence[str]) -> None:
        self._homes = _homes(photos, masks) | _homes(masks, photos)
        self.photos_of: dict[str, list[str]] = {}
        """The photos that each mask fits best: by its name first, and then by its folders."""
        with_photos = {self._homes[photo] for photo in photos} - {()}
        for of_photos, of_masks in zip(_keys(photos), _keys(masks), strict=True):
            by_key, by_home = defaultdict(list), defaultdict(list)
            for photo, key in of_photos.items():
                by_key[key].append(photo)
                by_home[key, self._homes[photo]].append(photo)
            for mask, key in (each for each in of_masks.items() if each[0] not in self.photos_of):
                # Numbers often start again in each folder, so a namesake elsewhere is another photo.
                is_at_home = (home := self._homes[mask]) in with_photos
                if found := self._nearest(mask, by_home[key, home] if is_at_home else by_key[key]):
                    self.photos_of[mask] = found

    def _nearest(self, file: str, others: Sequence[str]) -> list[str]:
        """Return those of `others` whose folders are most like the file's, and are of no other split."""
        ours, distances = Counter(self._homes[file]), {}
        for other in others:
            theirs = Counter(self._homes[other])
            splits = [set(filter(None, map(split_named, each))) for each in (ours, theirs)]
            if not all(splits) or splits[0] & splits[1]:
                distances[other] = (ours - theirs).total() + (theirs - ours).total()
        least = min(distances.values(), default=None)
        return [other for other, distance in distances.items() if distance == least]
