"""Finding rows that are already on the disk, so that a kill or a new photo costs only what is missing."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trainmake import __version__
from trainmake.artifact import files
from trainmake.artifact.digest import file_hash, value_hash
from trainmake.artifact.store import Entry
from trainmake.cache import arrays, pack
from trainmake.cache.pack import Kept, Source
from trainmake.cache.spec import RowSpec
from trainmake.errors import UserError


class Place(NamedTuple):
    source: Source
    row: int
    item: Kept


class Run(NamedTuple):
    """Rows that follow each other in one source."""

    source: Source
    first: int
    rows: int


def runs(places: Iterable[Place], most: int | None = None) -> Iterator[Run]:
    """Yield the places that have a row, in order, as runs of up to `most` rows."""
    source, first, count = None, 0, 0
    for place in (place for place in places if place.item.reason is None):
        if place.source is not source or place.row != first + count or count == most:
            if source:
                yield Run(source, first, count)
            source, first, count = place.source, place.row, 0
        count += 1
    if source:
        yield Run(source, first, count)


class Found:
    """The place of each wanted item that has been found so far, by its key."""

    def __init__(self, entry: Entry, spec: RowSpec, keys: Iterable[str]) -> None:
        self._entry, self._spec = entry, spec
        self._missing = set(keys)
        self.places: dict[str, Place] = {}
        self.family = value_hash(spec.family or entry.fingerprint)
        """The folder among the store's packs whose rows this cache can use."""
        self.folder = entry.work / "packs" / self.family
        """Where the cache's new packs are until it is finished."""

    def has(self, keys: Iterable[str]) -> bool:
        return self._missing.isdisjoint(keys)

    def is_new(self, source: Source) -> bool:
        return source.path is not None and source.path.parent == self.folder

    def add(self, source: Source) -> None:
        row = 0
        for item in source.items:
            if item.key in self._missing and (item.reason is None or source.trusts_skips):
                self._missing.remove(item.key)
                self.places[item.key] = Place(source, row, item)
            row += item.reason is None

    def save(self, rows: Iterable[tuple[Kept, bytes]]) -> tuple[Path, list[Kept]]:
        """Write a new pack. Any process may do so, and the one that builds the cache then calls `add_pack`."""
        return pack.write(self.folder, rows, digests=self._spec.packed)

    def add_pack(self, path: Path, items: list[Kept]) -> None:
        self.add(Source.pack(path, items, self._spec.item_bytes))

    def gather(self, keys: Sequence[str]) -> None:
        """Copy some items into one new pack, which becomes their place."""
        places = [self.places[key] for key in keys]
        rows = self._spec.rows_in(b"".join(run.source.span(*run[1:]) for run in runs(places)))
        self._missing.update(keys)
        self.add_pack(
            *self.save(self._checked(p, b"" if p.item.reason else next(rows)) for p in places)
        )

    def _checked(self, place: Place, row: bytes) -> tuple[Kept, bytes]:
        """Refuse a row that has decayed since its pack was hashed, which a new pack would vouch for."""
        if place.source.path and place.item.digest not in (None, pack.digest_of(row)):
            self._entry.store.packs.doubt(place.source.path)
            raise UserError(
                f"{place.source.path} is damaged. Run the same command again to rebuild it."
            )
        return place.item, row

    def search(self) -> None:
        """Look in the packs that have most to give, and then in older caches' arrays."""
        if not self._missing:
            return
        store = self._entry.store
        names = set(store.packs.listed(self.family))
        sound = [
            store.packs.root / name for name in sorted(names.difference(store.packs.damaged(names)))
        ]
        unfinished = sorted(store.root.glob(f"*/work/packs/{self.family}/*.pack"))
        paths = [path for path in (*sound, *unfinished) if path.suffix == ".pack"]
        sources = filter(None, (pack.opened(path, self._spec.item_bytes) for path in paths))
        for source in sorted(sources, key=self._worth, reverse=True):
            if self.has(item.key for item in source.items):
                continue
            if source.path and source.path.is_relative_to(store.packs.root):
                self.add(source)
            elif own := self._taken(source):
                self.add(own)
        for source in self._older_arrays():
            self.add(source)

    def _worth(self, source: Source) -> tuple[bool, int]:
        wanted = sum(item.key in self._missing for item in source.items)
        return is_mostly_used(source, wanted), wanted

    def _taken(self, source: Source) -> Source | None:
        """Make an unfinished cache's pack this one's own, unless a power cut has spoilt it or it has gone."""
        assert source.path is not None
        own = self.folder / source.path.name
        with contextlib.suppress(FileNotFoundError):
            if file_hash(source.path) == own.stem:
                if source.path != own:
                    files.link(source.path, own)
                return pack.opened(own, self._spec.item_bytes)
        return None

    def _older_arrays(self) -> Iterator[Source]:
        """Yield the finished caches of the family that have a missing item in their `.npy` files."""
        entries = self._entry.store.entries() if self._spec.family else []
        family = [
            (meta, entry)
            for entry in entries
            if (meta := entry.meta()) and meta.run.get("family") == self._spec.family
        ]
        for meta, entry in sorted(family, key=lambda pair: pair[0].run["finished"], reverse=True):
            if not self._missing or arrays.KEYS not in meta.files:
                continue
            try:
                items = arrays.listed(files.read_lines(entry.folder / arrays.KEYS))
                if not self.has(item.key for item in items) and entry.intact():
                    is_ours = meta.run["versions"]["trainmake"] == __version__
                    yield Source(items, arrays.reader(entry.folder, self._spec), is_ours)
            except (FileNotFoundError, ValueError):
                continue  # the entry is damaged or being removed, so its rows are computed instead


def is_mostly_used(source: Source, used: int) -> bool:
    return 2 * used >= len(source.items)
