"""Copying an earlier cache's rows into packs, under today's keys, so that none is computed again."""

from collections.abc import Callable, Mapping
from typing import Any

from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.artifact.publish import Result
from trainmake.artifact.store import Entry
from trainmake.cache.pack import Pack, PackItem, row_digest
from trainmake.cache.reading import open_table
from trainmake.cache.reuse import RowFinder
from trainmake.datasets.base import PictureDataset
from trainmake.datasets.names import TIFF_SUFFIXES
from trainmake.decoders import video
from trainmake.pipeline.worker import Worker
from trainmake.stages.cache import CacheStage
from trainmake.stages.features.stage import Features
from trainmake.stages.images import Images
from trainmake.stages.masks import Masks
from trainmake.stages.teacher.stage import Teacher
from trainmake.tables.index import Key, content_of, file_of, key_of
from trainmake.tables.rows import Outcome
from trainmake.targets.masks import MaskTarget
from trainmake.upgrade import history
from trainmake.upgrade.earlier import release_of

_MISREAD_SUFFIXES = (*TIFF_SUFFIXES, *video.SUFFIXES)
"""The first release decoded some files of these kinds wrongly."""


def has_todays_bytes(cache: CacheStage, old: Meta) -> bool:
    """Whether the earlier rows are exactly those that this release computes."""
    settings = old.settings
    if isinstance(cache, Images):
        return settings["fit"] == "pad" or settings.get("quick_resize", False)
    if (
        isinstance(cache, Features)
        and settings.get("padded_passes", False) != cache.spec.is_library_code
    ):
        return False
    return not isinstance(cache, Features | Teacher) or settings.get("independent_rows", False)


def copy_rows(
    cache: CacheStage, old: Result, old_index: Result, worker: Worker, entry: Entry
) -> None:
    """Give the unfinished `entry` a pack of the earlier rows for each of its blocks."""
    spec, table = cache.rows(worker, entry), open_table(old)
    if not spec.arrays.keys() <= table.columns.keys():
        return  # only a teacher's training rows have views
    before, now = _identities(cache, old_index), _identities(cache, worker.result(cache.index))
    if release_of(old.meta) == history.FIRST_RELEASE:
        items = old_index.lines("items.jsonl")
        for item in (i for i in items if file_of(i).lower().endswith(_MISREAD_SUFFIXES)):
            del before[key_of(item)]
    old_rows = {before.get(key_of(record)): row for row, record in enumerate(table.records)}

    finder = RowFinder(entry, spec, map(spec.key, range(len(spec.records))))
    finder.folder.mkdir(parents=True, exist_ok=True)
    finder.search()
    files.require_room(finder.folder, len(finder.missing) * spec.item_bytes, spec.title)
    notes_of = _notes(old)
    for block in spec.blocks:
        rows = []
        for position in block:
            row, key = old_rows.get(now[key_of(spec.records[position])]), spec.key(position)
            if row is not None and key in finder.missing:
                data = spec.encode(Outcome(table.take([row])))
                rows.append((PackItem(key, None, notes_of(row, data)), data))
        if rows:
            finder.add(Pack.write(finder.folder, rows))


def _identities(cache: CacheStage, index: Result) -> dict[Key, object]:
    """Map each item to what its row in the cache depends on."""
    masks = MaskTarget(index.json("layout.json"))

    def identity(item: Any) -> object:
        if not isinstance(cache.index.dataset, PictureDataset):
            return key_of(item)
        mask = masks.canonical(item) if isinstance(cache, Masks) and masks.has(item) else None
        return content_of(item), str(item.get("levels")), mask

    return {key_of(item): identity(item) for item in index.lines("items.jsonl")}


def _notes(old: Result) -> Callable[[int, bytes], tuple[str, ...]]:
    """Return a function that gives the decoder's notes on a row, from its number and its bytes."""
    if old.meta.is_packed:
        packs = filter(None, (Pack.open(path) for path in old.packs() if path.suffix == ".pack"))
        noted: Mapping[str | None, tuple[str, ...]] = {
            item.digest: item.notes for pack in packs for item in pack.items if item.notes
        }
        return lambda row, data: noted.get(row_digest(data), ())
    lines = old.lines("keys.jsonl") if "keys.jsonl" in old.meta.files else ()
    listed = [tuple(notes) for _, reason, notes in lines if reason is None]
    return lambda row, data: listed[row] if listed else ()
