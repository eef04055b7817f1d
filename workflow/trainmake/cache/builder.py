"""Computes the rows that are nowhere on the disk, a block at a time, and then finishes the cache.

Each block becomes a pack of its own, so a kill loses little, and shards on different machines never
write to one file.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainmake import console
from trainmake.artifact import files, locks
from trainmake.artifact.store import Entry
from trainmake.cache import joining, older_blocks, packing
from trainmake.cache.pack import Kept
from trainmake.cache.reuse import Found
from trainmake.cache.spec import RowSpec
from trainmake.compute import signals
from trainmake.compute.pool import CAN_FORK, forked_map
from trainmake.errors import UserError, examples
from trainmake.tables.index import name_of
from trainmake.tables.rows import Outcome

_BLOCKS_FOR_A_PROCESS = 8
"""With fewer blocks than this for each process, some processes would be idle for much of the time."""
_Batches = list[tuple[range, list[str]]]
"""The batches that a block lacks, each with its items' keys."""


def _skipped_line(record: Mapping[str, Any], reason: str) -> dict[str, Any]:
    file = {} if name_of(record) == str(record["id"]) else {"file": record["file"]}
    return {"id": record["id"], "reason": reason, **file}


class RowCache:
    def __init__(self, entry: Entry, spec: RowSpec) -> None:
        self.entry, self.spec = entry, spec

    def fill(self, shard: int = 0, shards: int = 1) -> None:
        """Compute the rows that this shard's blocks lack."""
        self._fill(range(shard, len(self.spec.blocks), shards), finishes=False)

    def _fill(self, mine: range, *, finishes: bool) -> tuple[Found, list[str], joining.Begun]:
        """Return where the blocks' items are, their keys, and those that a killed join has copied."""
        entry, spec = self.entry, self.spec
        keys = {number: spec.keys(number) for number in mine}
        found = Found(entry, spec, listed := list(itertools.chain.from_iterable(keys.values())))
        found.folder.mkdir(parents=True, exist_ok=True)
        older_blocks.migrate(entry, spec, found, mine)
        begun = joining.Begun.of(entry, spec)
        if begun.source:
            found.add(begun.source)
        found.search()
        missing = [self._lacking(n, keys[n], found) for n in mine if not found.has(keys[n])]
        count = sum(len(batch) for block in missing for batch, _ in block)
        done, rows = begun.count, count
        if finishes and not spec.packed:
            rows += sum(not found.is_new(place.source) for place in found.places.values()) - done
            rows += min(len(listed) - done, joining.STEP_BYTES // spec.item_bytes + 1)
        room = rows * spec.item_bytes + (spec.scratch_bytes if count else 0)
        files.require_room(found.folder, room, spec.title)
        if count:
            with (
                console.Progress(spec.title, len(listed), "rows", len(listed) - count) as progress,
                signals.deferred(),
            ):
                for path, items in self._computed(missing, found, progress.advance):
                    found.add_pack(path, items)
                    signals.check()
        if listed:
            console.detail(f"{spec.title}: computed {count} rows, reused {len(listed) - count}")
        return found, listed, begun

    def _lacking(self, number: int, keys: list[str], found: Found) -> _Batches:
        first = (block := self.spec.blocks[number]).start
        batches = ((b, keys[b.start - first : b.stop - first]) for b in self.spec.batches(block))
        return [(batch, own) for batch, own in batches if not found.has(own)]

    def _computed(
        self, missing: list[_Batches], found: Found, advance: Callable[[int], None]
    ) -> Iterator[tuple[Path, list[Kept]]]:
        """Compute and save each block's missing batches, and yield the packs."""
        spec = self.spec

        def saved(
            block: _Batches, outcomes: Iterator[Outcome], advance: Callable[[int], None]
        ) -> tuple[Path, list[Kept]]:
            rows = []
            for _, keys in block:
                rows += [self._row(key, next(outcomes)) for key in keys]
                advance(len(keys))
            spec.confirm()
            return found.save(rows)

        def saved_alone(number: int) -> tuple[Path, list[Kept]]:
            assert spec.compute_alone is not None
            outcomes = spec.compute_alone([batch for batch, _ in missing[number]])
            return saved(missing[number], outcomes, lambda count: None)

        batches = [batch for block in missing for batch, _ in block]
        enough = _BLOCKS_FOR_A_PROCESS * spec.processes * len(spec.batches(spec.blocks[0]))
        if spec.compute_alone and spec.processes > 1 and len(batches) >= enough and CAN_FORK:
            for path, items in forked_map(saved_alone, range(len(missing)), spec.processes):
                if spec.packed:
                    files.sync(path)  # while the others compute, so that little is left for the end
                advance(len(items))
                yield path, items
        else:
            outcomes = spec.compute(batches)
            yield from (saved(block, outcomes, advance) for block in missing)

    def _row(self, key: str, outcome: Outcome) -> tuple[Kept, bytes]:
        parts = (
            np.asarray(outcome.values[name], dtype).reshape(shape).tobytes()
            for name, (shape, dtype) in self.spec.arrays.items()
        )
        return Kept(key, outcome.reason, outcome.notes), b"" if outcome.reason else b"".join(parts)

    def build(self) -> dict[str, Any]:
        """Compute whatever is missing, write the cache's files, and return the counts."""
        entry, spec = self.entry, self.spec
        for lock in entry.shard_locks():
            with locks.hold(lock, spec.title):
                pass  # a shard of a run that was killed may still be writing
        found, keys, begun = self._fill(range(len(spec.blocks)), finishes=True)
        places = [found.places[key] for key in keys]
        counts = self._write_lists([place.item for place in places])
        if spec.packed:
            packing.finish(entry, spec, found, keys)
        else:
            joining.join(entry, spec, found, places, begun)
        return counts

    def _write_lists(self, items: Sequence[Kept]) -> dict[str, Any]:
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
