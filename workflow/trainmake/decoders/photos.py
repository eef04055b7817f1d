"""Decoding a dataset's original files, for the few rows that a report shows or an export is checked on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from trainmake.compute.pool import ordered_map, shared_out
from trainmake.decoders import imagefile, loader, masks
from trainmake.errors import UserError
from trainmake.tables.index import Item, Key, key_of, name_of
from trainmake.tables.rows import Array

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Photos:
    root: Callable[[], Path]
    items: Callable[[], Iterable[Item]]
    decoding: Mapping[str, Any]
    """The dataset's `background` and `max_pixels`."""
    threads: int

    @cached_property
    def _by_key(self) -> dict[Key, Item]:
        return {key_of(item): item for item in self.items()}

    def _items(self, records: Sequence[Record]) -> list[Item]:
        return [self._by_key[key_of(record)] for record in records]

    def name(self, record: Record) -> str:
        return name_of(self._by_key[key_of(record)])

    def squares(self, records: Sequence[Record], how: imagefile.Preprocessing) -> Array:
        """Return the records' (N,S,S,3) pixels, as an image cache preprocessed by `how` would hold them."""
        items = self._items(records)
        tasks, how = shared_out(items, self.threads, 8), replace(how, **self.decoding)
        outcomes = [
            each for task in loader.decoded(self.root(), tasks, how, self.threads) for each in task
        ]
        for item, outcome in zip(items, outcomes, strict=True):
            if outcome.reason:
                raise _unreadable(item, outcome.reason)
        return np.stack([outcome.values["images"] for outcome in outcomes])

    def whole(self, records: Sequence[Record], at_least: int) -> Iterator[Array]:
        """Yield each upright (H,W,3) sRGB picture. A large JPEG may shrink to sides of `at_least`."""
        items = self._items(records)
        pictures = loader.pictures(self.root(), items, at_least, **self.decoding)
        for item, picture in zip(items, pictures, strict=True):
            if isinstance(picture, Exception):
                raise _unreadable(item, picture)
            yield picture.pixels

    def masks(self, records: Sequence[Record]) -> Iterator[Array]:
        """Yield each (H,W) mask at its photo's own size."""
        return ordered_map(partial(masks.read, self.root()), self._items(records), self.threads)


def _unreadable(item: Item, reason: object) -> UserError:
    return UserError(f"{name_of(item)} can no longer be read: {reason}")
