"""Whole `snakemake` runs on many small photos: the first cache, and then a hundred more photos."""

import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import yaml

from trainmake.artifact.store import Results
from trainmake.bench.images import plain_cache
from trainmake.bench.photos import draw_many
from trainmake.bench.timing import Line, Options, Rates
from trainmake.bench.workspace import snakemake

_FACES, _TINY, _ADDED = 100_000, 200_000, 100


def _cache(dataset: str, size: int) -> float:
    config = {"datasets": {dataset: {"kind": "images", "path": dataset}}}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    return snakemake(f"results/images/{dataset}/crop{size}/meta.json")


def measure(options: Options) -> Iterator[Line]:
    draw_many(faces := Path("faces"), range(_FACES), 178, 218)

    def ours() -> float:
        shutil.rmtree(Results().root, ignore_errors=True)
        _cache("faces", 96)
        return _FACES

    sides = {"ours": ours, "plain": lambda: plain_cache(faces)}
    yield Rates(sides, options.rounds, "images", warm_up=False).ratio(
        f"indexing and caching {_FACES:,} JPEGs of 178x218, start-up included, against cv2", "plain"
    )
    shutil.rmtree(faces)
    draw_many(tiny := Path("tiny"), range(_TINY), 32, 32)
    first, later = _cache("tiny", 64), []
    for start in range(_TINY, _TINY + options.rounds * _ADDED, _ADDED):
        draw_many(tiny, range(start, start + _ADDED), 32, 32)
        later.append(_cache("tiny", 64))
    yield Line(
        f"adding {_ADDED} photos to a cache of {_TINY:,}, against making that cache",
        [first / seconds for seconds in later],
        detail=f"{statistics.median(later):.1f} against {first:.1f} s",
    )
