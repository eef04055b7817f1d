"""Reading each new photo once, for its hash, its preview, and its row in the image cache that will need it."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainmake.artifact.digest import bytes_hash
from trainmake.artifact.files import sync
from trainmake.compute.pool import many_mapped, shared_out
from trainmake.datasets import previews
from trainmake.datasets.files import DatasetFiles, EarlyRows
from trainmake.decoders import imagefile, loader
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.tables.index import Item
from trainmake.userfiles.hashes import Hashed
from trainmake.userfiles.listing import Stat, stat_of

_BLOCK = 256
_WORTH_ROWS_BYTES = 32_000_000
"""A few files are soon read again, so their rows are left to the cache's own job."""


def _decoded(
    data: bytes, at_least: int, background: str, max_pixels: int, levels: Any = None
) -> previews.Decoded:
    try:
        return imagefile.read(data, at_least, background, max_pixels, levels)
    except Undecodable as fault:
        return fault


def _for_the_cache(
    data: bytes, small: previews.Decoded, how: imagefile.Preprocessing
) -> previews.Decoded:
    """Return what the cache's own job would decode, which is often the preview's picture."""
    least = imagefile.least_side(how)
    if isinstance(small, Picture) and how.background == "white":
        ours, its = (imagefile.reduction(small, n) for n in (least, previews.LEAST_SIDE))
        if ours == its:
            return small
    return _decoded(data, least, how.background, how.max_pixels)


def _read_block(
    files: DatasetFiles, max_pixels: int, cache: EarlyRows | None, stats: Sequence[Stat]
) -> tuple[list[Hashed], NDArray[Any], list[Path]]:
    hashed, items, seen, rows = [], [], [], []
    for stat in stats:
        data = (files.root / stat[0]).read_bytes()
        digest, decode = bytes_hash(data), partial(_decoded, data, previews.LEAST_SIDE, "white")
        item, small = Item(id=stat[0], split="train", sha256=digest), decode(max_pixels)
        hashed.append((stat, digest, stat_of(files.root, stat[0]) == stat))
        seen.append(previews.preview(item, small, partial(decode, max_pixels)))
        if cache:
            items.append(item)
            rows.append(loader.outcome(_for_the_cache(data, small, cache.how), cache.how))
    return hashed, np.array(seen, previews.PREVIEW), [cache.save(items, rows)] if cache else []


def hash_photos(files: DatasetFiles, names: Sequence[str], max_pixels: int) -> None:
    def read(stats: Sequence[Stat]) -> Iterator[list[Hashed]]:
        is_worth_rows = sum(stat[1] for stat in stats) >= _WORTH_ROWS_BYTES
        cache = files.early_rows(len(stats)) if is_worth_rows else None
        most = min(cache.block, _BLOCK) if cache else _BLOCK
        blocks = list(shared_out(stats, files.threads, most))
        kept, written = previews.Kept.of(files, max_pixels), []
        work = partial(_read_block, files, max_pixels, cache)
        for hashed, seen, packs in many_mapped(work, blocks, files.threads):
            kept.add(seen)
            for pack in packs:
                sync(pack)  # while the others compute, so that little is left for the end
            written += packs
            yield hashed
        kept.save()
        if cache:
            cache.admit(written)

    files.hash(names, read)
