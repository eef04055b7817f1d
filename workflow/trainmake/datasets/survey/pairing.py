"""Finding which files belong to which photos, by the names that they share and the folders that they lie in."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from posixpath import basename, commonprefix, dirname, splitext
from typing import NamedTuple

from trainmake.datasets.names import folded
from trainmake.datasets.patterns import escape
from trainmake.datasets.survey import words

Affixes = tuple[str, str]
"""What a file's name has before and after the part that it shares with another's."""
Cut = Callable[[str], Affixes]
_FIRST_WORD = re.compile(r"[^\W\d_]++[_. -]*+(?=.)")
_LAST_WORD = re.compile(r"[_. -]+(\d*[^\W\d_][^\W_]*)(?:[_. -]+\d+)*$")
_WORDS_AT_THE_END = re.compile(r"(?<=.)(?:[_. -]+\d*[^\W\d_][^\W_]*)+$|(?<=\d)[^\W\d_]+$")
_MOST_FOLDERS, _RARE = 8, 0.05


class Pair(NamedTuple):
    photos: dict[str, Affixes]
    """The photos that a file fits best, which is one unless they tie."""
    pattern: str
    """The pattern of the file's own name."""
    role: tuple[str, ...]
    """The words and the extension that tell the file from its photo."""


def _stem(name: str) -> str:
    return splitext(basename(name))[0]


def common_ending(stems: Sequence[str]) -> str:
    """Return the words with which all the names end, such as `_gtFine_labelIds`."""
    shared = len(commonprefix([stem[::-1] for stem in stems]))
    found = _WORDS_AT_THE_END.search(stems[0], max(len(stems[0]) - shared, 0))
    return found[0] if found else ""


def series_of(names: Iterable[str]) -> list[list[str]]:
    """Sort files into series that are named alike, so that a few of each show what all are. The largest come first."""
    folders = defaultdict(list)
    for name in names:
        folders[dirname(name)].append(name)
    series: list[list[str]] = []
    for group in _alike_folders({tuple(path.split("/")): own for path, own in folders.items()}, 0):
        marks = {name: _marks(_stem(name)) for name in group}
        counts = Counter(mark for both in marks.values() for mark in both)
        least = 1 if len(group) <= _MOST_FOLDERS else max(_RARE * len(group), 2)
        common = {mark for mark in counts if counts[mark] >= least or words.MASK.fullmatch(mark[1])}
        alike = defaultdict(list)
        for name in group:
            alike[splitext(name)[1].lower(), *(m for m in marks[name] if m in common)].append(name)
        series += alike.values()
    return sorted(series, key=len, reverse=True)


def _marks(stem: str) -> tuple[tuple[str, str], tuple[str, str]]:
    first, last = _FIRST_WORD.match(stem), _LAST_WORD.search(stem)
    return ("first", first[0].rstrip("_. -").lower() if first else ""), (
        "last",
        last[1].lower() if last else "",
    )


def _alike_folders(folders: Mapping[tuple[str, ...], list[str]], depth: int) -> Iterable[list[str]]:
    """Join the files of sibling folders where those are many, as the folders of classes or of patients are."""
    ended, children = [], defaultdict[str, dict[tuple[str, ...], list[str]]](dict)
    for path, own in folders.items():
        if len(path) == depth:
            ended += own
        else:
            children[path[depth]][path] = own
    yield from [ended] if ended else []
    total, many = sum(map(len, folders.values())), dict[tuple[str, ...], list[str]]()
    for child in children.values():
        if len(children) <= _MOST_FOLDERS or 5 * sum(map(len, child.values())) >= total:
            yield from _alike_folders(child, depth + 1)
        else:
            many |= child
    yield from _alike_folders(many, depth + 1) if many else ()


def _cuts(series: Sequence[str]) -> dict[str, Cut]:
    """Return the ways to find the shared part of a name."""
    ending = common_ending([_stem(name) for name in series])

    def start(stem: str) -> str:
        found = _FIRST_WORD.match(stem)
        return found[0] if found and len(found[0] + ending) < len(stem) else ""

    return {
        "whole": lambda stem: ("", ""),
        "word": lambda stem: ("", found[0] if (found := _LAST_WORD.search(stem, 1)) else ""),
        "ending": lambda stem: ("", ending),
        "start": lambda stem: (start(stem), ""),
        "both": lambda stem: (start(stem), ending),
    }


_LEVELS = (
    *((cut, "whole") for cut in ("whole", "word", "ending", "start")),
    *((cut, "ending") for cut in ("whole", "word", "ending")),
    *(("start", "start"), ("both", "both")),
)
"""How a companion's name and its photo's are cut, the strictest first."""


def _shared(name: str, cut: Cut) -> tuple[str, Affixes]:
    stem = _stem(name)
    before, after = cut(stem)
    return folded(stem[len(before) : len(stem) - len(after)]), (before, after)


@functools.lru_cache(maxsize=1 << 16)
def _tokens(folder: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", folded(folder)))


class Pairer:
    def __init__(self, series: Sequence[Sequence[str]]) -> None:
        """`series` are those of the photos."""
        self._series = series
        self._folders_with: dict[str, set[str]] = defaultdict(set)
        self._folders = {dirname(name) for each in series for name in each}
        for folder in self._folders:
            for token in _tokens(folder):
                self._folders_with[token].add(folder)
        self._by_name = functools.cache(self._photos_by_name)
        self._allowed = functools.cache(self._folders_like)

    def _photos_by_name(self, way: str) -> dict[str, dict[str, dict[str, Affixes]]]:
        """Return the photos by the shared part of their names, and then by their folders."""
        found: dict[str, dict[str, dict[str, Affixes]]] = defaultdict(lambda: defaultdict(dict))
        for series in self._series:
            cut = _cuts(series)[way]
            for name in series:
                key, affixes = _shared(name, cut)
                found[key][dirname(name)][name] = affixes
        return found

    def _folders_like(self, tokens: frozenset[str], split: str) -> set[str]:
        """Numbers often start again in each folder, so a namesake in a folder of another name is another photo."""
        having = sorted((self._folders_with[token] for token in tokens), key=len)
        folders = set.intersection(*having) if having else self._folders
        return {
            each for each in folders if not split or words.split_in_path(each)[0] in (split, "")
        }

    def _nearest(
        self, folder: str, namesakes: Mapping[str, dict[str, Affixes]]
    ) -> dict[str, Affixes]:
        ours, split = _tokens(folder), words.split_in_path(folder)[0]
        allowed = self._allowed(frozenset(t for t in ours if t in self._folders_with), split)
        distances = {}
        for each in (
            n for n in min(allowed, namesakes, key=len) if n in allowed and n in namesakes
        ):
            theirs = _tokens(each)
            is_reordered = [t for t in ours if t in theirs] != [t for t in theirs if t in ours]
            is_elsewhere = words.split_in_path(each)[0] != split
            distances[each] = is_elsewhere, len(set(theirs) - set(ours)), is_reordered
        least = min(distances.values(), default=None)
        return {
            p: a
            for each in distances
            if distances[each] == least
            for p, a in namesakes[each].items()
        }

    def pairs(self, series: Sequence[str]) -> dict[str, Pair]:
        """Pair a series by the strictest rule that serves most of its files, or else by the one that serves the most."""
        cuts, best = _cuts(series), dict[str, Pair]()
        for ours, theirs in _LEVELS:
            found, photos = {}, self._by_name(theirs)
            for name in series:
                key, affixes = _shared(name, cuts[ours])
                nearest = self._nearest(dirname(name), photos[key]) if key in photos else None
                if nearest:
                    found[name] = _pair(name, nearest, affixes)
            if 2 * len(found) > len(series):
                return found
            best = max(best, found, key=len) if theirs == "whole" else best
        by_folder = self._by_folder(series)
        return by_folder if 2 * len(by_folder) > len(series) else best

    @functools.cached_property
    def _alone(self) -> dict[str, str]:
        """The photo in each folder that has only one at any depth, if that is how the photos are kept."""
        below = defaultdict(list)
        for name in (name for each in self._series for name in each):
            parts = name.split("/")
            for depth in range(1, len(parts)):
                below["/".join(parts[:depth])].append(name)
        alone = {folder: names[0] for folder, names in below.items() if len(names) == 1}
        is_usual = len(set(alone.values())) >= max(0.9 * sum(map(len, self._series)), 3)
        return alone if is_usual else {}

    def _by_folder(self, series: Sequence[str]) -> dict[str, Pair]:
        """Where each photo has a folder to itself, the files in it are the photo's, whatever they are called."""
        found, stems = {}, sorted(set(map(_stem, series)))
        start = commonprefix(stems).rstrip("0123456789")
        if 2 * len(stems) > len(series):  # names that do not recur share a start only by chance
            start = re.sub(r"[^_. -]*$", "", start)
        own = escape(stems[0] if len(stems) == 1 else f"{start}*")
        for name in series:
            parts = name.split("/")
            folders = ("/".join(parts[:depth]) for depth in range(len(parts) - 1, 0, -1))
            photo = next(filter(None, map(self._alone.get, folders)), None)
            if photo:
                found[name] = Pair(
                    {photo: ("", "")}, own + splitext(name)[1], _role(name, photo, own)
                )
        return found


def _pair(name: str, photos: dict[str, Affixes], affixes: Affixes) -> Pair:
    before, after = affixes
    word = re.sub(r"([_. -]+\d+)+$", "", after)
    pattern = (
        f"{escape(before)}{{name}}{escape(word)}{'*' * (word != after)}{escape(splitext(name)[1])}"
    )
    return Pair(photos, pattern, _role(name, min(photos), f"{before} {word}"))


def _role(name: str, photo: str, affixes: str) -> tuple[str, ...]:
    theirs = set(_tokens(dirname(photo)))
    parts = re.findall(r"[^\W_]+", dirname(name))
    own = " ".join(part for part in parts if folded(part) not in theirs)
    named = (
        word
        for word in words.words_of(f"{own} {affixes}")
        if not words.split_named(word) or words.MASK.fullmatch(word)
    )
    return (*named, splitext(name)[1].lower())
