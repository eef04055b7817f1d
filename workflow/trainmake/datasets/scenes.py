"""Finding the photos that show one scene, so that they stay in one split. No network is needed.

Two photos are twins if their thumbnails are far nearer than the dataset's photos usually are. That
usual distance is rounded to a power of two, so adding photos seldom changes who is a twin.
"""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from posixpath import basename, dirname, splitext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainmake.tables.index import Item, file_of

Pairs = NDArray[np.intp]
"""(P,2) positions in a list of items."""
Vectors = NDArray[np.float32]

_TWINS = 0.04
"""Twins are nearer than this share of the usual distance."""
_SEQUENCE, _CUT = 0.1, 0.5
"""Numbered files are a camera's frames if most steps are under the first share. A step over the second is a cut."""
_LEAST_FRAMES = 8
_SAMPLED = 1024
_MOST_TWINS = 8
"""A photo is linked to only its nearest twins, so that the links stay in proportion to the photos."""
_ALL_COMPARED, _LEAF, _TREES = 8192, 2048, 5
"""More photos than the first are cut into leaves of the second, in so many random ways."""
_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
_ROBOFLOW_ENDING = re.compile(r"(_[a-z]{3,4})?\.rf\.[0-9a-zA-Z]{16,}$")


def no_pairs() -> Pairs:
    return np.empty((0, 2), np.intp)


def sharing_a_key(keyed: Iterable[tuple[int, Hashable]]) -> Pairs:
    """Pair each position with the first one that has the same key."""
    first: dict[Hashable, int] = {}
    pairs = ((first.setdefault(key, place), place) for place, key in keyed)
    return np.array([pair for pair in pairs if pair[0] != pair[1]], np.intp).reshape(-1, 2)


def near_pairs(items: Sequence[Item], thumbnails: NDArray[np.uint8]) -> Pairs:
    """Return the twins, and the neighbouring frames of a camera. A flat thumbnail is like no other."""
    shown = np.flatnonzero(np.concatenate([each.std(1) > 1 for each in _blocks(thumbnails)]))
    # In the order of their content, so that the files' names change no twin.
    starts = np.array([item["sha256"] or "" for item in items], "S16")
    rows = np.array([item.get("row", 0) for item in items])
    in_order = shown[np.lexsort((rows[shown], starts[shown]))]
    if len(in_order) < 2:
        return no_pairs()
    usual = _usual_distance(_vectors(thumbnails[in_order[:_SAMPLED]]))
    hashes = np.fromiter((hash(thumbnails[n].tobytes()) for n in in_order), np.int64)
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    same = np.column_stack([in_order[firsts[inverse]], in_order])
    same = same[same[:, 0] != same[:, 1]]
    places = np.setdiff1d(in_order, same[:, 1], assume_unique=True)
    twins = (
        leaf[_twins(_vectors(thumbnails[leaf]), _TWINS * usual)]
        for leaf in _leaves(thumbnails, places)
    )
    frames = (_neighbours(np.array(each), thumbnails, usual) for each in _sequences(items, shown))
    return np.concatenate([same, *twins, *frames])


def _blocks(rows: NDArray[Any]) -> list[NDArray[Any]]:
    return np.array_split(rows, len(rows) // _LEAF + 1)


def _vectors(thumbnails: NDArray[np.uint8]) -> Vectors:
    """Centre each thumbnail, and scale it to a length of 1. That takes four times the bytes, so give a few."""
    vectors = thumbnails.astype(np.float32)
    vectors -= vectors.mean(1, keepdims=True)
    vectors /= np.sqrt(np.einsum("nd,nd->n", vectors, vectors))[:, None]
    return vectors


def _usual_distance(vectors: Vectors) -> float:
    """Return the median cosine distance between two photos, to the nearest power of two."""
    distances = (1 - vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    # Where nearly all the photos are copies of one, their differences are only noise.
    return float(2 ** np.round(np.log2(max(float(np.median(distances)), 2**-10))))


def _leaves(thumbnails: NDArray[np.uint8], places: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """Yield sets of the places in which near thumbnails are likely to meet, from random projection trees."""
    if len(places) <= _ALL_COMPARED:
        yield places
        return
    depth = math.ceil(math.log2(len(places) / _LEAF))
    axes = np.random.default_rng(0).standard_normal(
        (_TREES, thumbnails.shape[1], depth), np.float32
    )
    along = np.concatenate([_vectors(thumbnails[some]) @ axes for some in _blocks(places)], 1)
    for tree in along:
        parts = [np.arange(len(places))]
        for level in tree.T:
            ordered = (part[np.argsort(level[part], kind="stable")] for part in parts)
            parts = [half for part in ordered for half in np.array_split(part, 2)]
        yield from (places[part] for part in parts)


def _twins(vectors: Vectors, within: float) -> Pairs:
    found = [no_pairs()]
    for start in range(0, len(vectors), 512):
        cosines = vectors[start : start + 512] @ vectors.T
        np.fill_diagonal(cosines[:, start:], -1)
        rows = np.flatnonzero(cosines.max(1) > 1 - within)
        nearest = np.argsort(-cosines[rows], 1, kind="stable")[:, :_MOST_TWINS]
        row, rank = np.nonzero(cosines[rows[:, None], nearest] > 1 - within)
        found.append(np.column_stack([start + rows[row], nearest[row, rank]]))
    return np.concatenate(found)


def time_order(item: Item) -> tuple[str, int, str, int]:
    """Return a key that sorts frames by their names' pattern and number, whichever folders they are in."""
    stem = _ROBOFLOW_ENDING.sub("", splitext(basename(file_of(item)))[0])
    found = _NUMBERED.fullmatch(stem)
    pattern, number = (f"{found[1]}#{found[3]}", int(found[2])) if found else (stem, 0)
    return pattern, number, file_of(item), item.get("row", 0)


def _sequences(items: Sequence[Item], places: NDArray[np.intp]) -> Iterator[list[int]]:
    """Yield the positions of photos whose names differ only in a number, in that order."""
    numbers, alike = [0] * len(items), defaultdict(list)
    for place in (n for n in places.tolist() if "row" not in items[n]):
        pattern, numbers[place], _, _ = time_order(items[place])
        alike[pattern].append(place)
    for own in (own for own in alike.values() if len(own) >= _LEAST_FRAMES):
        own.sort(key=lambda place: file_of(items[place]))
        own.sort(key=numbers.__getitem__)
        restarts = any(numbers[one] == numbers[other] for one, other in itertools.pairwise(own))
        folders = defaultdict(list)
        for place in own:
            folders[dirname(file_of(items[place])) if restarts else ""].append(place)
        yield from (each for each in folders.values() if len(each) >= _LEAST_FRAMES)


def _neighbours(sequence: NDArray[np.intp], thumbnails: NDArray[np.uint8], usual: float) -> Pairs:
    pairs = np.column_stack([sequence[:-1], sequence[1:]])
    ends = ((_vectors(thumbnails[side]) for side in some.T) for some in _blocks(pairs))
    steps = 1 - np.concatenate([np.einsum("nd,nd->n", *each) for each in ends])
    is_camera = np.median(steps) < _SEQUENCE * usual
    return pairs[is_camera & (steps < _CUT * usual)]


def bonds(items: Sequence[Item]) -> Pairs:
    """Link what belongs together for certain: a group, a clip's frames, and a photo with its clip."""
    clips = {splitext(file_of(item))[0] for item in items if "row" in item}

    def keys(item: Item) -> Iterator[Hashable]:
        if "group" in item:
            yield "group", item["group"]
        elif item["sha256"]:
            yield "content", item["sha256"]
        if clips and splitext(file_of(item))[0] in clips:
            yield "moment", splitext(file_of(item))[0]

    return sharing_a_key((n, key) for n, item in enumerate(items) for key in keys(item))


def components(count: int, pairs: Pairs) -> NDArray[np.intp]:
    """Return a number for each position, which is the same for all that the pairs connect."""
    from scipy.sparse import coo_array, csgraph  # planning does not need SciPy

    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1], np.intp)


class Scene(NamedTuple):
    """Items that must not be parted by chance."""

    items: list[Item]
    is_stream: bool
    """Whether it is one camera's frames, and too much of the dataset, or of its given split, to stay whole."""


def of(items: Sequence[Item], near: Pairs) -> Iterator[Scene]:
    certain = bonds(items)
    bonded = components(len(items), certain)
    joined = components(len(items), np.concatenate([certain, near]))
    is_one_clip = len({item["sha256"] for item in items if "row" in item}) == 1
    sizes = Counter(item["split"] for item in items)
    in_turn = np.argsort(joined, kind="stable").tolist()
    for _, own in itertools.groupby(in_turn, joined.tolist().__getitem__):
        places = list(own)
        members = [items[place] for place in places]
        has_clip = any("row" in item for item in members)
        among = sum(sizes[split] for split in {item["split"] for item in members})
        is_long = has_clip or len(members) >= min(max(0.75 * among, 5), 40)
        is_large = is_long and 4 * len(members) > among
        if is_large and (
            any("group" in item for item in members) or (has_clip and not is_one_clip)
        ):
            # Twins have chained many groups or clips, and those are better evidence than the twins.
            parts = defaultdict(list)
            for place in places:
                parts[bonded[place]].append(items[place])
            yield from (Scene(part, is_stream=False) for part in parts.values())
        else:
            yield Scene(members, is_stream=is_large)
