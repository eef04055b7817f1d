"""Computes the rows that are nowhere on the disk, a block at a time, and then finishes the cache.

Each block becomes a pack of its own, so a kill loses little, and shards on different machines never
write to one file.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trainmake import console
from trainmake.artifact import files, locks
from trainmake.artifact.packs import Packs
from trainmake.artifact.store import Entry
from trainmake.cache import packing
from trainmake.cache.pack import Pack, PackItem
from trainmake.cache.reuse import RowFinder
from trainmake.cache.spec import RowSpec
from trainmake.compute import signals
from trainmake.compute.pool import CAN_FORK, forked_map
from trainmake.errors import UserError, examples
from trainmake.tables.index import name_of
from trainmake.tables.rows import Outcome

_BLOCKS_FOR_A_PROCESS = 8
"""With fewer blocks than this for each process, some processes would be idle for much of the time."""
_Block = list[tuple[int, str]]
"""The position and the key of each row that a block lacks."""


class BuiltRows(NamedTuple):
    counts: dict[str, Any]
    """Entries for the cache's summary."""
    rows: list[tuple[Mapping[str, Any], str]]
    """The record and the hash of each row, without the items that were skipped."""


def _skipped_line(record: Mapping[str, Any], reason: str) -> dict[str, Any]:
    file = {} if name_of(record) == str(record["id"]) else {"file": record["file"]}
    return {"id": record["id"], "reason": reason, **file}


def save_ahead(packs: Packs, spec: RowSpec, outcomes: Iterable[Outcome]) -> Path:
    """Save the rows of all of `spec` as a pack, which any cache of its family will find."""
    rows = (
        (PackItem(spec.key(position), each.reason, each.notes), spec.encode(each))
        for position, each in enumerate(outcomes)
    )
    return Pack.write(packs.root / spec.pack_folder(), rows).path


class RowCache:
    def __init__(self, entry: Entry, spec: RowSpec) -> None:
        self.entry, self.spec = entry, spec

    def fill(self, shard: int = 0, shards: int = 1) -> None:
        """Compute the rows that this shard's blocks lack."""
        self._fill(self.spec.blocks[shard::shards])

    def _fill(self, blocks: Sequence[range]) -> tuple[RowFinder, list[str]]:
        """Find or compute the blocks' rows. Return where they are, and their keys in order."""
        spec = self.spec
        wanted = [[(position, spec.key(position)) for position in block] for block in blocks]
        keys = [key for block in wanted for _, key in block]
        finder = RowFinder(self.entry, spec, keys)
        finder.folder.mkdir(parents=True, exist_ok=True)
        finder.search()

        lacking = ([row for row in block if row[1] in finder.missing] for block in wanted)
        missing = list(filter(None, lacking))
        count = sum(map(len, missing))
        if count:
            room = count * spec.item_bytes + spec.scratch_bytes
            files.require_room(finder.folder, room, spec.title)
            progress = console.Progress(spec.title, len(keys), "rows", len(keys) - count)
            with progress, signals.deferred():
                for pack in self._compute(missing, finder.folder, progress.advance):
                    finder.add(pack)
                    signals.check()
        if keys:
            console.detail(f"{spec.title}: computed {count} rows, reused {len(keys) - count}")
        return finder, keys

    def _compute(
        self, missing: list[_Block], folder: Path, advance: Callable[[int], None]
    ) -> Iterator[Pack]:
        """Compute each block's missing rows, save them as a pack in `folder`, and yield it."""
        spec = self.spec

        def save(
            block: _Block, outcomes: Iterator[Outcome], advance: Callable[[int], None]
        ) -> Pack:
            rows = []
            for _, key in block:
                outcome = next(outcomes)
                rows.append((PackItem(key, outcome.reason, outcome.notes), spec.encode(outcome)))
                advance(1)
            spec.confirm()
            return Pack.write(folder, rows)

        def save_alone(number: int) -> Pack:
            assert spec.compute_alone is not None
            outcomes = spec.compute_alone([position for position, _ in missing[number]])
            return save(missing[number], outcomes, lambda count: None)

        positions = [position for block in missing for position, _ in block]
        enough = _BLOCKS_FOR_A_PROCESS * spec.processes * len(spec.blocks[0])
        if spec.compute_alone and spec.processes > 1 and len(positions) >= enough and CAN_FORK:
            for pack in forked_map(save_alone, range(len(missing)), spec.processes):
                files.sync(pack.path)  # now, while the others compute
                advance(len(pack.items))
                yield pack
        else:
            outcomes = spec.compute(positions)
            yield from (save(block, outcomes, advance) for block in missing)

    def build(self) -> BuiltRows:
        """Compute whatever is missing, and write the cache's files."""
        entry, spec = self.entry, self.spec
        for lock in entry.shard_locks():
            with locks.hold(lock, spec.title):
                pass  # a shard of a run that was killed may still be writing
        finder, keys = self._fill(spec.blocks)
        items = [finder.locations[key].item for key in keys]
        counts = self._write_lists(items)
        packing.finish(entry, spec, finder, keys)
        pairs = zip(spec.records, items, strict=True)
        return BuiltRows(counts, [(record, item.digest) for record, item in pairs if item.digest])

    def _write_lists(self, items: Sequence[PackItem]) -> dict[str, Any]:
        """Write which items have a row and which were skipped, and return their counts."""
        spec, folder = self.spec, self.entry.folder
        pairs = list(zip(spec.records, items, strict=True))
        skipped = [_skipped_line(each, item.reason) for each, item in pairs if item.reason]
        self._check_skipped([f"{name_of(line)} ({line['reason']})" for line in skipped])
        kept = (
            {key: record[key] for key in spec.recorded if key in record}
            for record, item in pairs
            if not item.reason
        )
        files.write_lines(folder / "rows.jsonl", kept)
        files.write_lines(folder / "skipped.jsonl", skipped)
        counts = Counter(note for item in items for note in item.notes)
        for note in (note for note in spec.cautions if counts[note]):
            names = [name_of(record) for record, item in pairs if note in item.notes]
            console.warn(f"{spec.title}: {len(names)} {spec.cautions[note]}: {examples(names)}")
        noted = {f"n_{note}": count for note, count in counts.items()}
        return {"n_rows": len(items) - len(skipped), "n_skipped": len(skipped), **noted}

    def _check_skipped(self, skipped: list[str]) -> None:
        if not skipped:
            return
        total = len(self.spec.records)
        listed = examples(skipped)
        problem = f"{self.spec.title}: {len(skipped)} of {total} images are unusable: {listed}"
        if len(skipped) == total or len(skipped) > self.spec.max_skipped * (
            self.spec.population or total
        ):
            raise UserError(
                f"{problem}. Mend or remove them, or raise `max_skipped` ({self.spec.max_skipped})."
            )
        console.warn(f"{problem}. They are listed in skipped.jsonl.")
