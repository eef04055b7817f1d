"""Finishing a cache: it names the packs that hold its rows, and lists where each row is.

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
from trainmake.cache.pack import Pack
from trainmake.cache.reuse import RowFinder, spans
from trainmake.cache.spec import RowSpec

_SMALL_BYTES = 1 << 20
_MOST_SMALL = 16
_REPACKED_BYTES = 8 << 20


def _not_worth_naming(spec: RowSpec, finder: RowFinder) -> set[Pack]:
    used = Counter(location.pack for location in finder.locations.values())
    wasteful = {pack for pack, count in used.items() if not pack.is_mostly_used(count)}
    small = {pack for pack in used if len(pack.items) * spec.item_bytes < _SMALL_BYTES} - wasteful
    return wasteful | small if len(small) > _MOST_SMALL else wasteful


def finish(entry: Entry, spec: RowSpec, finder: RowFinder, keys: Sequence[str]) -> None:
    unwanted = _not_worth_naming(spec, finder)
    moving = [key for key in dict.fromkeys(keys) if finder.locations[key].pack in unwanted]
    files.require_room(entry.folder, len(moving) * spec.item_bytes, spec.title)
    step = max(_REPACKED_BYTES // spec.item_bytes, 1)
    for start in range(0, len(moving), step):
        finder.repack(moving[start : start + step])

    locations = [finder.locations[key] for key in keys]
    paths = {pack.path.name: pack.path for pack in {each.pack for each in locations}}
    numbers = {name: number for number, name in enumerate(sorted(paths))}
    listed = [(numbers[pack.path.name], first, rows) for pack, first, rows in spans(locations)]
    table = io.BytesIO()
    np.save(table, np.array(listed, np.uint32).reshape(-1, 3))
    places = finder.folder / f"{bytes_hash(table.getvalue())}.places"
    files.write(places, table.getvalue())
    paths[places.name] = places

    entry.name_packs(
        {f"{finder.family}/{name}": paths[name].stat().st_size for name in sorted(paths)}
    )
    new = [path for path in paths.values() if path.parent == finder.folder]
    entry.store.packs.admit(finder.family, new)

    digests = [each.item.digest for each in locations if each.item.digest]
    shapes = {
        name: {"shape": [len(digests), *shape], "dtype": dtype}
        for name, (shape, dtype) in spec.arrays.items()
    }
    digest = bytes_hash("".join(digests).encode())
    files.write_json(entry.folder / ARRAYS, {"arrays": shapes, "digest": digest})
