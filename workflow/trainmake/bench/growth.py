"""Whole `snakemake` runs on many small photos: the first cache, and then a hundred more photos."""

import os
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import yaml

from trainmake import layout
from trainmake.artifact.store import Results
from trainmake.bench.images import plain_cache
from trainmake.bench.photos import draw_many
from trainmake.bench.running import snakemake
from trainmake.bench.timing import Line, Options, Rates

_FACES, _TINY, _ADDED = 100_000, 200_000, 100


def cache(dataset: str, size: int) -> float:
    """Write a config for the folder `dataset`, and return the seconds that its image cache takes."""
    config = {
        "remote": "remote",
        "datasets": {dataset: {"kind": "images", "path": dataset}},
        "models": {"m": {"recipe": "splat", "data": dataset, "image_size": size}},
    }
    Path("config.yaml").write_text(yaml.safe_dump(config))
    return snakemake(f"results/images/{dataset}/crop{size}/meta.json")


def _first(options: Options) -> Iterator[Line]:
    def clear(side: str = "") -> None:
        """Leave no side to wait for the disk to take or free another's bytes."""
        shutil.rmtree(Results().root, ignore_errors=True)
        Path("plain.npy").unlink(missing_ok=True)
        os.sync()

    def ours() -> int:
        cache("faces", 96)
        return _FACES

    faces = Path("faces")
    draw_many(faces, range(_FACES), 178, 218)
    plain = partial(plain_cache, faces)
    rates = Rates(
        {"ours": ours, "plain": plain}, options.rounds, "images", warm_up=False, before=clear
    )
    what = f"indexing and caching {_FACES:,} JPEGs of 178x218, start-up included, against cv2"
    yield rates.ratio(what, "plain")
    shutil.rmtree(faces)
    clear()


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _pushed_sizes() -> list[float]:
    """Push, and return the sizes of the packs, the whole store and the remote."""
    subprocess.run(layout.command("push"), check=True, capture_output=True)
    store = Results().store
    return list(map(_megabytes, (store.packs.root, store.root, Path("remote"))))


def measure(options: Options) -> Iterator[Line]:
    yield from _first(options)
    tiny = Path("tiny")
    draw_many(tiny, range(_TINY), 32, 32)
    first, later, before = cache("tiny", 64), [], _pushed_sizes()
    for start in range(_TINY, _TINY + options.rounds * _ADDED, _ADDED):
        draw_many(tiny, range(start, start + _ADDED), 32, 32)
        later.append(cache("tiny", 64))
        after = _pushed_sizes()
    yield Line(
        f"adding {_ADDED} photos to a cache of {_TINY:,}, against making that cache",
        [first / seconds for seconds in later],
        detail=f"{statistics.median(later):.1f} against {first:.1f} s",
    )
    for what, was, now in zip(("packs", "whole store", "remote"), before, after, strict=True):
        yield Line(
            f"its growth of the {what}", [(now - was) / options.rounds], "MB", f"from {was:.0f} MB"
        )
