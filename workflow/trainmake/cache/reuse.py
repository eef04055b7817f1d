"""Finding rows that are already on the disk, so that a kill or a new photo costs only what is missing."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from trainmake.artifact import files
from trainmake.artifact.digest import file_hash
from trainmake.artifact.store import Entry
from trainmake.cache.pack import Pack, PackItem, row_digest
from trainmake.cache.spec import RowSpec
from trainmake.errors import UserError


class RowLocation(NamedTuple):
    pack: Pack
    row: int
    item: PackItem


class Span(NamedTuple):
    """Rows that follow each other in one pack."""

    pack: Pack
    first: int
    rows: int


def spans(locations: Iterable[RowLocation]) -> Iterator[Span]:
    """Yield the locations that have a row, in order, as the fewest spans."""
    pack, first, count = None, 0, 0
    for location in (each for each in locations if each.item.reason is None):
        if location.pack is not pack or location.row != first + count:
            if pack:
                yield Span(pack, first, count)
            pack, first, count = location.pack, location.row, 0
        count += 1
    if pack:
        yield Span(pack, first, count)


class RowFinder:
    """Collects the location of each wanted item, by its key."""

    def __init__(self, entry: Entry, spec: RowSpec, keys: Iterable[str]) -> None:
        self._entry = entry
        self._row_bytes = spec.item_bytes
        self.missing = set(keys)
        self.locations: dict[str, RowLocation] = {}
        self.family = spec.pack_folder(entry.fingerprint)
        """The folder among the store's packs whose rows this cache can use."""
        self.folder = entry.work / "packs" / self.family
        """Where the cache's new packs are until it is finished."""

    def add(self, pack: Pack) -> None:
        row = 0
        for item in pack.items:
            if item.key in self.missing:
                self.missing.remove(item.key)
                self.locations[item.key] = RowLocation(pack, row, item)
            row += item.reason is None

    def repack(self, keys: Sequence[str]) -> None:
        """Copy some items into one new pack, which becomes their location."""
        locations = [self.locations[key] for key in keys]
        rows = (
            row
            for pack, first, count in spans(locations)
            for row in pack.read_rows(first, count, self._row_bytes)
        )
        copies = (
            self._verified(each, b"" if each.item.reason else next(rows)) for each in locations
        )
        self.missing.update(keys)
        self.add(Pack.write(self.folder, copies))

    def _verified(self, location: RowLocation, row: bytes) -> tuple[PackItem, bytes]:
        """Refuse a row that has decayed since its pack was hashed, which a new pack would vouch for."""
        if location.item.digest not in (None, row_digest(row)):
            self._entry.store.packs.doubt(location.pack.path)
            raise UserError(
                f"{location.pack.path} is damaged. Run the same command again to rebuild it."
            )
        return location.item, row

    def search(self) -> None:
        """Look in the family's packs, finished or not, starting with those that have most to give."""
        if not self.missing:
            return
        store = self._entry.store
        names = set(store.packs.listed(self.family))
        sound = [store.packs.root / name for name in sorted(names - {*store.packs.damaged(names)})]
        unfinished = sorted(store.root.glob(f"*/work/packs/{self.family}/*.pack"))
        packs = (Pack.open(path) for path in (*sound, *unfinished) if path.suffix == ".pack")
        for pack in sorted(filter(None, packs), key=self._worth, reverse=True):
            if self.missing.isdisjoint(item.key for item in pack.items):
                continue
            usable = pack if pack.path.is_relative_to(store.packs.root) else self._adopt(pack)
            if usable:
                self.add(usable)

    def _worth(self, pack: Pack) -> tuple[bool, int]:
        wanted = sum(item.key in self.missing for item in pack.items)
        return pack.is_mostly_used(wanted), wanted

    def _adopt(self, pack: Pack) -> Pack | None:
        """Link an unfinished cache's pack into this one, unless a power cut has spoilt it or it has gone."""
        own = self.folder / pack.path.name
        with contextlib.suppress(FileNotFoundError):
            if file_hash(pack.path) == own.stem:
                if pack.path != own:
                    files.link(pack.path, own)
                return Pack.open(own)
        return None
