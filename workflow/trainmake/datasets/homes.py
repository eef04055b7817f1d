"""Finding an annotation file's or a mask's photo among the photos of its name, by their folders."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from trainmake.datasets.split_names import UNSPLIT


class Home(NamedTuple):
    """What a folder of photos shares with its folder of annotations, as images/a and labels/a share a."""

    words: tuple[str, ...]
    split: str


class PhotoFinder:
    def __init__(self, keys: Mapping[str, Hashable], homes: Mapping[str, Home]) -> None:
        """`keys` gives each photo what it is looked up by, such as its stem."""
        self._homes = homes
        self._by_key, self._at_home = defaultdict(list), defaultdict(list)
        for photo, key in keys.items():
            self._by_key[key].append(photo)
            self._at_home[key, homes[photo].words].append(photo)
        self._orders = defaultdict(list)
        """The photos' homes by their sorted words, since train/a may be annotated in a/train."""
        for words in dict.fromkeys(homes[photo].words for photo in keys):
            self._orders[tuple(sorted(words))].append(words)

    def nearest(self, key: Hashable, home: Home) -> list[str]:
        """Return the photos of that key whose folders are most like `home`, and are of no other split."""
        # Numbers often start again in each folder, so a namesake elsewhere is another photo.
        if home.words and (orders := self._orders.get(tuple(sorted(home.words)))):
            own = [home.words] if home.words in orders else orders
            return [photo for words in own for photo in self._at_home.get((key, words), ())]
        ours, distances = Counter(home.words), {}
        for photo in self._by_key.get(key, ()):
            words, split = self._homes[photo]
            if split == home.split or UNSPLIT in (split, home.split):
                distances[photo] = (ours - Counter(words)).total(), (Counter(words) - ours).total()
        least = min(distances.values(), default=None)
        return [photo for photo, distance in distances.items() if distance == least]
