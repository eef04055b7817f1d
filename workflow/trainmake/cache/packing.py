"""Finishing a cache as packs: it names those that hold its rows, and lists where each row is.

It names no pack that is mostly of other caches' rows, and only a few small ones. It copies its rows out
of the rest, which `gc` can then remove. So however a dataset changes, little is wasted.
"""

import io
from collections import Counter
from collections.abc import Sequence

import numpy as np

from trainmake.artifact import files
from trainmake.artifact.digest import bytes_hash
from trainmake.artifact.packs import ARRAYS
from trainmake.artifact.store import Entry
from trainmake.cache.pack import Source
from trainmake.cache.reuse import Found, is_mostly_used, runs
from trainmake.cache.spec import RowSpec

_SMALL_BYTES = 1 << 20
_MOST_SMALL = 16
_GATHERED_BYTES = 8 << 20


def _not_worth_naming(spec: RowSpec, found: Found) -> set[Source]:
    used = Counter(place.source for place in found.places.values())
    poor = {each for each, count in used.items() if not (each.path and is_mostly_used(each, count))}
    small = {each for each in used if len(each.items) * spec.item_bytes < _SMALL_BYTES} - poor
    return poor | small if len(small) > _MOST_SMALL else poor


def finish(entry: Entry, spec: RowSpec, found: Found, keys: Sequence[str]) -> None:
    poor = _not_worth_naming(spec, found)
    moving = [key for key in dict.fromkeys(keys) if found.places[key].source in poor]
    files.require_room(entry.folder, len(moving) * spec.item_bytes, spec.title)
    step = max(_GATHERED_BYTES // spec.item_bytes, 1)
    for start in range(0, len(moving), step):
        found.gather(moving[start : start + step])

    places = [found.places[key] for key in keys]
    sources = {source: source.path for source in {place.source for place in places} if source.path}
    paths = {path.name: path for path in sources.values()}
    numbers = {name: number for number, name in enumerate(sorted(paths))}
    listed = [(numbers[sources[source].name], first, rows) for source, first, rows in runs(places)]
    np.save(table := io.BytesIO(), np.array(listed, np.uint32).reshape(-1, 3))
    files.write(own := found.folder / f"{bytes_hash(table.getvalue())}.places", table.getvalue())
    paths[own.name] = own
    entry.name_packs(
        {f"{found.family}/{name}": paths[name].stat().st_size for name in sorted(paths)}
    )
    entry.store.packs.admit(found.family, [p for p in paths.values() if p.parent == found.folder])

    digests = [place.item.digest for place in places if place.item.digest]
    shapes = {
        name: {"shape": [len(digests), *shape], "dtype": dtype}
        for name, (shape, dtype) in spec.arrays.items()
    }
    digest = bytes_hash("".join(digests).encode())
    files.write_json(entry.folder / ARRAYS, {"arrays": shapes, "digest": digest})
